"""`budget`: builds each kernel up, from what serves its rows at all to all that was planned."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from enum import IntEnum

from tilebuild.builder.config.settings import Settings
from tilebuild.builder.plan import planner
from tilebuild.builder.plan.entry import KernelPlan
from tilebuild.builder.plan.priority import Planned, prioritized
from tilebuild.builder.plan.serving import planned_for
from tilebuild.bundle.identity import KernelId
from tilebuild.bundle.model import Array, leaves
from tilebuild.bundle.storage.writer import FileSizes
from tilebuild.errors import ConfigError
from tilebuild.files import size_text
from tilebuild.spec.rungs import rung_named


class Tier(IntEnum):
    """What each adds, the most useful first. docs/performance.md has what they buy."""

    COVERAGE = 0  # the weakest variant that serves each row
    ROUND_SIZES = 1
    ODD_SIZES = 2
    SHORT_LOOPS = 3  # for round sizes
    TUNED = 4
    THE_REST = 5  # short loops for odd sizes, kept integers, and layouts that no row has


Steps = Mapping[tuple[KernelId, str], Tier]  # by a kernel's definition, and the arch


def within_budget(
    settings: Settings, kernels: Sequence[KernelPlan], sizes_at: Callable[[Steps], FileSizes]
) -> Steps:
    """All kernels take a step before any takes the next. The cheapest take it first."""
    budget, keys = (
        settings.budget or 0,
        {(k.name.definition, a) for k in kernels for a in k.variants},
    )
    steps = dict.fromkeys(sorted(keys), Tier.COVERAGE)
    now, taken = sizes_at(steps), list[tuple[KernelId, str]]()
    archs = {arch for _, arch in keys}
    if over := [arch for arch in sorted(archs) if now.of_arch(arch) > budget]:
        raise _too_small(settings, now, over[0])
    for step in [*Tier][1:]:
        growing = [key for key in steps if key[1] in archs]
        then = sizes_at(steps | dict.fromkeys(growing, step)) if growing else now
        room = {arch: budget - now.of_arch(arch) for arch in archs}
        for cost, key in sorted((then.kernels[key] - now.kernels[key], key) for key in growing):
            if cost <= room[key[1]]:
                room[key[1]] -= cost
                steps[key] = step
                taken.append(key)
            else:
                archs.discard(key[1])
        now = sizes_at(steps) if growing else now
    # The files that all archs share have grown a little too.
    for key in reversed(taken):
        if now.of_arch(key[1]) > budget:
            steps[key] = Tier(steps[key] - 1)
            now = sizes_at(steps)
    return steps


def ranked(kernel: KernelPlan, arch: str) -> list[Planned]:
    """Its variants, each with its step. One with short loops comes with its loops too."""
    own = kernel.variants[arch]
    valid = [found for _, found in planned_for(kernel, arch) if found]
    weakest = {found[-1].signature.symbol for found in valid}
    # What a row needs, apart from the short loops and the kept integers that make it faster still.
    needed = {v.signature.symbol for v in own.values() if not v.is_optional or v.instead}

    def step_of(variant: Planned) -> Tier:
        is_round = _is_round(variant)
        if variant.signature.symbol in weakest:
            return Tier.COVERAGE
        if variant.signature.symbol not in needed and not rung_named(variant.layout).slow:
            return Tier.THE_REST
        if variant.instead:
            return Tier.SHORT_LOOPS if is_round else Tier.THE_REST
        return Tier.ROUND_SIZES if is_round else Tier.ODD_SIZES

    found = [replace(variant, step=step_of(variant)) for variant in own.values()]
    for variant in [v for v in found if v.instead and v.instead.signature.symbol not in own]:
        step = Tier.ROUND_SIZES if _is_round(variant) else Tier.ODD_SIZES
        found.append(replace(planner.with_loops(variant), step=step, is_optional=True))
    return found


def at_step(
    kernel: KernelPlan, arch: str, variants: Sequence[Planned], step: Tier
) -> dict[str, Planned]:
    """Of those that `ranked` gave."""
    taken = {v.signature.symbol: v for v in variants if v.step <= step}
    # A variant that only stood in for some with short loops goes when they have all come.
    waiting = {v.instead.signature.symbol for v in variants if v.instead and v.step > step}
    planned = kernel.variants[arch]
    return prioritized({s: v for s, v in taken.items() if s in planned or s in waiting})


def _is_round(variant: Planned) -> bool:
    """Whether it assumes all that makes the loads of its main arrays wide."""
    arrays = [leaf for leaf in leaves(variant.signature.params) if isinstance(leaf, Array)]
    return variant.position <= rung_named("mixed").position and any(a.base > 1 for a in arrays)


def _too_small(settings: Settings, sizes: FileSizes, arch: str) -> ConfigError:
    own = [(size, name) for (name, other), size in sizes.kernels.items() if other == arch]
    largest = [f"  {size_text(size):>9}  {name}" for size, name in sorted(own, reverse=True)[:10]]
    return ConfigError(
        f"{settings.path}: budget: serving every row on {arch}, however slowly, takes "
        f"{sizes.of_arch(arch):,} bytes, and the budget is {size_text(settings.budget or 0)}. "
        "Raise it, `exclude` some kernels, or record fewer dtypes and flags. The largest kernels:\n"
        + "\n".join(largest)
    )
