"""Finds the variants that serve each row, with the checks that a launch makes."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from tilebuild.builder.frontend.messages import KernelInfo
from tilebuild.builder.plan.entry import KernelPlan
from tilebuild.builder.plan.points import Wanted
from tilebuild.builder.plan.priority import Planned
from tilebuild.bundle import checks
from tilebuild.bundle.facts import Call, call_like
from tilebuild.bundle.hints import hints_for
from tilebuild.bundle.model import Variant, is_constant
from tilebuild.spec.rungs import on_rung


class ServedCall(NamedTuple):
    wanted: Wanted
    call: Call
    variants: Iterator[Variant]  # those that are valid for it, the best first


def served(
    info: KernelInfo, calls: Iterable[Wanted], variants: Sequence[Variant], arch: str
) -> Iterator[ServedCall]:
    columns = enumerate(zip(*(variant.params for variant in variants), strict=True))
    kept = [position for position, column in columns if all(map(is_constant, column))]
    alike: dict[object, list[Variant]] = {}
    for variant in sorted(variants, key=lambda variant: variant.priority):
        alike.setdefault((variant.hints, *(variant.params[i] for i in kept)), []).append(variant)
    for wanted in calls:
        specs, hints = wanted.point.specs, {**info.hints, **dict(wanted.point.hints)}
        call = call_like(on_rung(specs, wanted.best_rung))
        own = alike.get((hints_for(arch, hints), *(specs[i] for i in kept)), ())
        yield ServedCall(wanted, call, filter(partial(checks.is_valid, call=call), own))


def planned_for(plan: KernelPlan, arch: str) -> Iterator[tuple[Wanted, list[Planned]]]:
    """Each call with the variants that will be valid for it, the best first."""
    own = plan.variants[arch]
    for part in plan.parts:
        calls = (call for call, archs in part.calls.items() if arch in archs)
        variants = [planned.variant() for planned in own.values() if planned.card == part.card]
        for wanted, _, valid in served(plan.listed.info, calls, variants, arch):
            yield wanted, [own[variant.symbol] for variant in valid]
