"""`optimize`: mends variants that spill many registers. docs/performance.md has the evidence."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from tilebuild.builder.config.settings import Settings
from tilebuild.builder.improving import changes
from tilebuild.builder.improving.changes import Attempt, Where
from tilebuild.builder.plan.entry import KernelPlan
from tilebuild.builder.plan.priority import Planned
from tilebuild.builder.plan.serving import planned_for
from tilebuild.bundle.constants import Constant
from tilebuild.bundle.model import Change, Hints

HEAVY = 320  # bytes for each thread. Removing a smaller spill can make a kernel slower.
_HINT, _WARPS = "num_worker_warps", 8


def with_more_warps(hints: Hints) -> Hints | None:
    """None if the author has chosen their number."""
    return None if _HINT in dict(hints) else tuple(sorted((*hints, (_HINT, _WARPS))))


def is_mended(before: int, after: int | None) -> bool:
    """At least three quarters of it must go. Where half stays, more warps can cost time."""
    return before >= HEAVY and after is not None and 4 * after <= before


def optimized(
    settings: Settings, kernels: Sequence[KernelPlan], attempt: Attempt
) -> list[KernelPlan]:
    wanted = [kernel for kernel in kernels if settings.optimizes(kernel.name.definition)]
    variants = dict(changes.variants_in(wanted))
    # With atomics, blocks may wait for each other, and other hints could make them hang.
    spills = {
        where: report.spill
        for where, report in changes.reports_on(wanted, attempt).items()
        if report.spill and report.spill >= HEAVY and not report.use.atomics
    }

    def mended(tried: Mapping[Where, tuple[int, Planned]]) -> dict[Where, Planned]:
        found = {where: variant for where, (_, variant) in tried.items()}
        after = changes.reports_on(changes.only(wanted, found), attempt)
        return {w: found[w] for w, now in after.items() if is_mended(tried[w][0], now.spill)}

    wider = mended(
        {
            where: (spill, replace(variants[where], change=Change(hints, _why(spill))))
            for where, spill in spills.items()
            if (hints := with_more_warps(variants[where].hints))
        }
    )
    left = {where: spill for where, spill in spills.items() if where not in wider}
    return changes.including(kernels, wider | mended(dict(_with_constants(wanted, left))))


def _with_constants(
    kernels: Sequence[KernelPlan], spills: Mapping[Where, int]
) -> Iterator[tuple[Where, tuple[int, Planned]]]:
    """For each recorded call whose variant spills, that variant with nothing lifted."""
    spilling = {where[:2] for where in spills}
    for kernel, arch in ((k, a) for k in kernels for a in k.variants if (k.name, a) in spilling):
        for call, (best, *_) in (pair for pair in planned_for(kernel, arch) if pair[1]):
            where, lifting = Where(kernel.name, arch, best.signature.symbol), best.signature.lifting
            if where in spills and lifting and call.point.recorded:
                given = ((i, call.point.specs[i]) for i, _ in lifting.example)
                kept = tuple((i, value) for i, value in given if isinstance(value, Constant))
                change = Change(best.hints, f"{_why(spills[where])} with its constants lifted")
                new, variant = changes.beside(where, best, change, kept)
                yield new, (spills[where], variant)


def _why(spill: int) -> str:
    return f"it spilled {spill:,} bytes"
