"""What a family's general variants are made from: the classes of calls that gain by a variant."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

from tilebuild.builder.plan.families import Family, numbers_in
from tilebuild.builder.plan.layouts_in_common import Arrays, common_layout, speed_of, with_arrays
from tilebuild.builder.plan.points import Point, Wanted
from tilebuild.builder.plan.roles import roles_of
from tilebuild.bundle.dtypes import per_16_bytes
from tilebuild.bundle.expressions import Condition, Expression, Undefined, evaluate
from tilebuild.bundle.model import Scalar
from tilebuild.cutile.model import Trace, Use
from tilebuild.spec.rungs import Role, arrays_in

_MOST_CLASSES = 3  # of alignment
# After a sweep, or with more than _MOST_LENGTHS loop lengths, only those up to SHORT get variants.
_MOST_LENGTHS, SHORT = 4, 2

Numbers = Sequence[int | float | None]


class Need(NamedTuple):
    """The variant that would run one call best."""

    point: Point
    passes: tuple[Condition, ...]  # how often its counted loops run; empty to leave that open
    once: tuple[Condition, ...]  # that its persistent loops run at most once


@dataclass(frozen=True)
class Basis:
    family: Family
    plain: Point  # with its constants lifted, and the layout that held in all calls
    better: Sequence[
        Point
    ]  # with the layouts and divisors of better aligned calls, commonest first
    needs: Mapping[Wanted, Need]
    unmet: frozenset[Wanted]  # the calls whose class of alignment is too rare to get a variant

    @property
    def first(self) -> Wanted:
        return self.family.calls[0]


class Alignments:
    """The classes of alignment among all of a kernel's calls.

    Every family gets all of them, since a recording seldom has each class for each tile size.
    """

    def __init__(self, calls: Sequence[Wanted]) -> None:
        self._by_form: dict[object, list[Wanted]] = {}
        self._known: dict[object, tuple[Arrays, dict[Wanted, _Class | None]]] = {}
        for call in calls:
            self._by_form.setdefault(_form(call), []).append(call)

    def of(self, family: Family, use: Use | None) -> "tuple[Arrays, dict[Wanted, _Class | None]]":
        """The layout that held in all calls of this form, and the class of each; None if rare."""
        first = family.calls[0]
        roles = roles_of(first.point.specs, use) or [Role.MAIN] * len(_arrays(first))
        key = _form(first), *roles, family.trace.addressing
        if key not in self._known:
            self._known[key] = _classes(self._by_form[key[0]], roles, family.trace.addressing)
        return self._known[key]


class _Class(NamedTuple):
    arrays: Arrays
    divisors: tuple[tuple[int, int], ...]  # by position


def basis_of(family: Family, alignments: Alignments, use: Use | None, swept: bool) -> Basis:
    in_all, classes = alignments.of(family, use)
    first, trace = family.calls[0].point, family.trace
    plain = _lifted(first, trace, _Class(in_all, ()))
    own, others = (
        Counter(filter(None, map(classes.get, calls))) for calls in (family.calls, classes)
    )
    commonest = sorted(own if swept else others, key=lambda found: (-own[found], -others[found]))
    points: dict[_Class | None, Point] = {
        found: _lifted(first, trace, found) for found in commonest
    }

    passes = {call: values_of(trace.loop_lengths, numbers_in(call)) for call in family.calls}
    are_few = not swept and len({*passes.values()}) <= _MOST_LENGTHS
    needs = {}
    for call, lengths in passes.items():
        is_worth = are_few or all(0 < n <= SHORT for _, n in lengths)
        fixed = tuple(Condition(x, n, n) for x, n in lengths if is_worth and n > 0)
        once = tuple(
            Condition(x, None, 0)
            for x, n in values_of(trace.loop_excesses, numbers_in(call))
            if n <= 0
        )
        needs[call] = Need(points.get(classes[call], plain), fixed * call.point.recorded, once)
    better = [point for point in dict.fromkeys(points.values()) if point != plain]
    return Basis(family, plain, better, needs, frozenset(c for c in needs if not classes[c]))


def divisors_of(
    numbers: Numbers, addressing: Iterable[int], arrays: Arrays
) -> tuple[tuple[int, int], ...]:
    """By position. A divisor counts where it lets the compiler move 16 bytes, or at least 4
    elements, at a time. That also decides which thread adds which elements of a sum."""
    steps = sorted({4, *(max(4, per_16_bytes(array.dtype)) for array in arrays)}, reverse=True)
    integers = ((i, n) for i in sorted(addressing) if isinstance(n := numbers[i], int))
    return tuple((i, next((step for step in steps if n % step == 0), 1)) for i, n in integers)


def _classes(
    calls: Sequence[Wanted], roles: Sequence[Role], addressing: Iterable[int]
) -> tuple[Arrays, dict[Wanted, _Class | None]]:
    members: dict[tuple[object, tuple[tuple[int, int], ...]], list[Wanted]] = {}
    for call in calls:
        divisors = divisors_of(numbers_in(call), addressing, _arrays(call))
        speed = call.point.recorded and speed_of(_arrays(call), roles)
        members.setdefault((speed, divisors), []).append(call)

    def layout(group: Sequence[Wanted]) -> Arrays:
        is_recorded = group[0].point.recorded
        return common_layout({*map(_arrays, group)}, roles) if is_recorded else _arrays(group[0])

    in_all, found = layout(calls), dict[Wanted, _Class | None].fromkeys(calls)
    chosen = 0
    for (_, divisors), group in sorted(members.items(), key=lambda pair: -len(pair[1])):
        new = _Class(layout(group), tuple(pair for pair in divisors if pair[1] > 1))
        is_free = new == _Class(in_all, ())
        if is_free or chosen < _MOST_CLASSES:
            found |= dict.fromkeys(group, new)
            chosen += not is_free
    return in_all, found


def _lifted(point: Point, trace: Trace, alignment: _Class) -> Point:
    specs, divisors = [*with_arrays(point.specs, alignment.arrays)], dict(alignment.divisors)
    for position, example in trace.lifting.example if trace.lifting else ():
        values = trace.ranges[position]._replace(divisor=divisors.get(position, 1))
        specs[position] = Scalar(f"{example.kind}32", values)
    return replace(point, specs=tuple(specs), lifting=trace.lifting)


def values_of(
    expressions: Iterable[Expression], numbers: Numbers
) -> tuple[tuple[Expression, int], ...]:
    found = []
    for expression in expressions:
        with suppress(Undefined):
            found.append((expression, evaluate(expression, numbers)))
    return tuple(found)


def _arrays(call: Wanted) -> Arrays:
    return tuple(arrays_in(call.point.specs))


def _form(call: Wanted) -> object:
    return call.point.recorded, *(array.unmarked() for array in _arrays(call))
