"""Checks the variants that were built against the rows, with the checks that a launch makes."""

from collections.abc import Iterator, Sequence

from tilebuild.builder.frontend.messages import KernelInfo
from tilebuild.builder.plan.points import Wanted
from tilebuild.bundle import checks
from tilebuild.bundle.facts import call_like
from tilebuild.bundle.hints import hints_for
from tilebuild.bundle.model import Refusal, Variant, is_constant
from tilebuild.spec.rungs import on_rung


def badly_served(
    info: KernelInfo,
    calls: Sequence[Wanted],
    variants: Sequence[Variant],
    refusals: Sequence[Refusal],
    arch: str,
) -> Iterator[tuple[Wanted, str]]:
    """Each call that a launch would miss, and each recorded one that would be slow."""
    columns = enumerate(zip(*(variant.params for variant in variants), strict=True))
    kept = [position for position, column in columns if all(map(is_constant, column))]
    alike: dict[object, list[Variant]] = {}
    for variant in sorted(variants, key=lambda variant: variant.priority):
        alike.setdefault((variant.hints, *(variant.params[i] for i in kept)), []).append(variant)
    for wanted in calls:
        specs, hints = wanted.point.specs, {**info.hints, **dict(wanted.point.hints)}
        call = call_like(on_rung(specs, wanted.best_rung))
        own = alike.get((hints_for(arch, hints), *(specs[i] for i in kept)), ())
        best = next((variant for variant in own if checks.is_valid(variant, call)), None)
        if best is None and any(checks.is_valid(refusal, call) for refusal in refusals):
            continue
        if best is None:
            yield wanted, "no variant would serve this row"
        elif wanted.point.recorded and any(checks.shortfalls(best, call)):
            yield wanted, f"this row would be a slow launch, on the layout {best.layout!r}"
