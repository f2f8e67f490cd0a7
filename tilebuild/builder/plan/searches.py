"""Applies what `tune` measured of a library's own searches."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

from tilebuild.builder.plan.listing import Listed
from tilebuild.builder.plan.points import Calls, Point
from tilebuild.bundle.constants import Constant
from tilebuild.bundle.hints import hints_for
from tilebuild.spec.tuned import Entrant, Result, TunedSearches


def with_searches(
    kernels: Sequence[Listed], results: Sequence[Result], compiler: str | None
) -> list[Listed]:
    """Each with the results that were measured with its code and this compiler."""
    known = {(kernel.info.name.definition, kernel.info.fingerprint) for kernel in kernels}
    fresh = [
        result
        for result in results
        if isinstance(result, TunedSearches) and (result.kernel, result.fingerprint) in known
        if compiler in (None, result.compiler)
    ]

    def changed(kernel: Listed) -> Listed:
        own = tuple(result for result in fresh if result.kernel == kernel.info.name.definition)
        # Older timings could name a candidate that is no longer built.
        others = (x for x in kernel.searches if x.arch not in [result.arch for result in own])
        return replace(kernel, searches=(*others, *(x for r in own for x in r.searches)), tuned=own)

    return [*map(changed, kernels)]


def without_losers(kernel: Listed, calls: Calls) -> Calls:
    """A candidate that never won is dropped, if a winner is built for the same kind of call."""
    left = {call: {*archs} for call, archs in calls.items()}
    for result in kernel.tuned:
        own = [call for call, archs in calls.items() if result.arch in archs]
        winners = {c for c in own if any(_is(kernel, c.point, x, result.arch) for x in result.won)}
        kinds = {_kind(call.point) for call in winners}
        for call in (
            c for c in own if c.candidate and c not in winners and _kind(c.point) in kinds
        ):
            if any(_is(kernel, call.point, loser, result.arch) for loser in result.lost):
                left[call].remove(result.arch)
    return {call: archs for call, archs in left.items() if archs}


def _is(kernel: Listed, point: Point, entrant: Entrant, arch: str) -> bool:
    given = dict(zip(kernel.info.parameters, point.specs, strict=False))
    hints = hints_for(arch, {**kernel.info.hints, **dict(point.hints)})
    has_constants = all(given.get(name) == value for name, value in entrant.constants)
    return has_constants and (point.factory, hints) == (entrant.factory, entrant.hints)


def _kind(point: Point) -> Hashable:
    """The call without its integers, which may follow from the candidate."""
    return tuple(None if isinstance(x, Constant) and x.kind == "int" else x for x in point.specs)
