"""One generator for each kind of variant. Each says what to build, and none ranks."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from tilebuild.builder.frontend.messages import KernelInfo
from tilebuild.builder.plan.families import Family, number_in, numbers_of
from tilebuild.builder.plan.layouts_in_common import Arrays, common_layouts, with_arrays
from tilebuild.builder.plan.points import Point, Wanted
from tilebuild.builder.plan.roles import roles_of
from tilebuild.bundle.model import Kind, Lifted, Scalar
from tilebuild.cutile.model import Use
from tilebuild.spec.model import ArraySpec
from tilebuild.spec.rungs import SEEN, arrays_in

_LEAST_DIVISOR, _MOST_DIVISOR = 4, 16  # what lets the compiler move 16 bytes at a time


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


@dataclass(frozen=True)
class Basis:
    """What the general variants of one family are made from."""

    first: Wanted
    plain: Point  # with its constants lifted, and the layout that held in all calls
    better: Sequence[Point]  # with divisors, and the layouts of better aligned calls
    passes: Mapping[int, int]  # the stop and step of each persistent loop that some call ran once


def general(basis: Basis) -> Iterator[Draft]:
    point, layouts = basis.plain, basis.first.layouts
    if point.recorded:
        yield Draft(Kind.GENERAL, point, [SEEN, *(n for n in layouts or () if n != "strided")])
    else:
        yield Draft(Kind.GENERAL if point != basis.first.point else Kind.LISTED, point, layouts)


def any_layout(basis: Basis) -> Iterator[Draft]:
    if basis.plain.recorded:
        yield Draft(Kind.ANY_LAYOUT, basis.plain, ["strided"])


def better_aligned(basis: Basis) -> Iterator[Draft]:
    return (Draft(Kind.BETTER_ALIGNED, point, _best_rung(basis)) for point in basis.better)


def fixed_loop(basis: Basis) -> Iterator[Draft]:
    return (Draft(Kind.FIXED_LOOP, point, [SEEN]) for point in (basis.plain, *basis.better))


def single_pass(basis: Basis) -> Iterator[Draft]:
    for point in (basis.plain, *basis.better) if basis.passes else ():
        specs = tuple(
            spec._replace(lifted=spec.lifted._replace(at_most=basis.passes.get(position)))
            if isinstance(spec, Scalar) and spec.lifted
            else spec
            for position, spec in enumerate(point.specs)
        )
        yield Draft(Kind.SINGLE_PASS, replace(point, specs=specs), _best_rung(basis))


def basis_of(info: KernelInfo, family: Family, calls: Sequence[Wanted], use: Use | None) -> Basis:
    """`calls` are all of the kernel's. Their marks and divisors count for every family."""
    first, lifting = family.calls[0], family.lifting
    plain = _lifted(info, first.point, lifting.lifted)
    divisors = {n: _with_divisor(info, calls, n, lifting.lifted[n]) for n in lifting.addressing}
    divisible = _lifted(info, first.point, lifting.lifted | divisors)
    passes = dict(_single_passes(info, family))
    if not plain.recorded:
        return Basis(first, plain, [divisible] * (divisible != plain), passes)
    form = _form(arrays_in(plain.specs))
    recorded = (tuple(arrays_in(call.point.specs)) for call in calls if call.point.recorded)
    layouts = Counter(arrays for arrays in recorded if _form(arrays) == form)
    in_all, *better = common_layouts(layouts, roles_of(plain.specs, use))
    points = [_with_arrays(divisible, x) for x in better or [in_all] * (divisible != plain)]
    return Basis(first, _with_arrays(plain, in_all), points, passes)


def _best_rung(basis: Basis) -> Sequence[str]:
    return [SEEN] if basis.plain.recorded else (basis.first.layouts or ["packed"])[:1]


def _lifted(info: KernelInfo, point: Point, lifted: Mapping[str, Lifted]) -> Point:
    specs = dict(zip(info.parameters, point.specs, strict=True))
    for name, values in lifted.items():
        constant = number_in(specs[name])
        specs[name] = Scalar("int32" if constant and constant.kind == "int" else "float32", values)
    return replace(point, specs=(*specs.values(),), runtime=point.runtime.union(lifted))


def _with_divisor(info: KernelInfo, calls: Sequence[Wanted], name: str, values: Lifted) -> Lifted:
    numbers = (int(c.text) if c.kind == "int" else 1 for c in numbers_of(info, calls, name))
    divisor = math.gcd(_MOST_DIVISOR, *numbers)
    return values._replace(divisor=divisor if divisor >= _LEAST_DIVISOR else 1)


def _single_passes(info: KernelInfo, family: Family) -> Iterator[tuple[int, int]]:
    def value(call: Wanted, position: int) -> int:
        constant = number_in(call.point.specs[position])
        return int(constant.text) if constant else 0

    for bounds in family.lifting.block_loops:
        stop, step = map([*info.parameters].index, bounds)
        if any(value(call, stop) <= value(call, step) for call in family.calls):
            yield stop, step


def _form(arrays: Sequence[ArraySpec]) -> Arrays:
    return tuple(array.unmarked() for array in arrays)


def _with_arrays(point: Point, arrays: Arrays) -> Point:
    return replace(point, specs=with_arrays(point.specs, arrays))
