"""One generator for each kind of variant. Each says what to build, and none ranks."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from tilebuild.builder.plan.basis import Basis
from tilebuild.builder.plan.points import Point, Wanted
from tilebuild.bundle.expressions import Condition
from tilebuild.bundle.model import Kind
from tilebuild.spec.rungs import LADDER, SEEN, required


class Draft(NamedTuple):
    """A point on some rungs."""

    kind: Kind
    point: Point
    rungs: Sequence[str] | None  # None for the default ladder


def exact(call: Wanted) -> Iterator[Draft]:
    if call.point.recorded:
        yield Draft(Kind.EXACT, call.point, [SEEN])


def listed(call: Wanted) -> Iterator[Draft]:
    yield Draft(Kind.LISTED, call.point, call.layouts)


def listed_once(call: Wanted) -> Iterator[Draft]:
    """A generalized kernel's listed row gets one layout. General variants serve the others."""
    if not call.point.recorded:
        yield Draft(Kind.LISTED, call.point, _best_rung(call))


def general(basis: Basis) -> Iterator[Draft]:
    point, layouts = basis.plain, basis.first.layouts
    if point.recorded:
        yield Draft(Kind.GENERAL, point, [SEEN, *(n for n in layouts or () if n != "strided")])
    elif basis.family.is_reserve:
        yield Draft(Kind.GENERAL, point, layouts or required(LADDER))
    else:
        yield Draft(Kind.GENERAL if point.lifting else Kind.LISTED, point, layouts)


def any_layout(basis: Basis) -> Iterator[Draft]:
    if basis.plain.recorded and not basis.family.has_reserve:
        yield Draft(Kind.ANY_LAYOUT, basis.plain, ["strided"])


def better_aligned(basis: Basis) -> Iterator[Draft]:
    """Yields nothing if every call had a short loop, since fixed-loop variants serve those."""
    if not all(need.passes for need in basis.needs.values()):
        points = basis.better[:1] if basis.family.is_reserve else basis.better
        yield from (Draft(Kind.BETTER_ALIGNED, p, _best_rung(basis.first)) for p in points)


def fixed_loop(basis: Basis) -> Iterator[Draft]:
    for point, passes, once in dict.fromkeys(basis.needs.values()):
        if passes:
            yield Draft(Kind.FIXED_LOOP, _assuming(point, passes + once), _best_rung(basis.first))


def single_pass(basis: Basis) -> Iterator[Draft]:
    """Yields one for each layout, since few sizes fit one pass and a recording may lack them."""
    for once in dict.fromkeys(n.once for n in basis.needs.values() if n.once and not n.passes):
        for point in basis.plain, *basis.better[: 1 if basis.family.is_reserve else None]:
            yield Draft(Kind.SINGLE_PASS, _assuming(point, once), _best_rung(basis.first))


def _assuming(point: Point, loops: tuple[Condition, ...]) -> Point:
    assert point.lifting
    return replace(point, lifting=point.lifting._replace(loops=loops))


def _best_rung(call: Wanted) -> Sequence[str]:
    return [SEEN] if call.point.recorded else (call.layouts or ["packed"])[:1]
