"""Sorts a kernel's calls into families: those that one general variant can stand for.

Parameters go by position.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from tilebuild.builder.frontend.messages import KernelInfo
from tilebuild.builder.plan.budget import Budget
from tilebuild.builder.plan.points import Point, Wanted
from tilebuild.bundle.constants import Constant
from tilebuild.bundle.expressions import Argument, Condition
from tilebuild.cutile.model import Trace
from tilebuild.spec.model import without_marks


class Question(NamedTuple):
    """For the front end: which of these constants of this call can be lifted?"""

    point: Point  # without its hints
    wanted: frozenset[int]


Lift = Callable[[Iterable[Question]], Mapping[Question, Trace]]


@dataclass(frozen=True)
class Family:
    """Calls that take one way through the kernel, and differ only in their marks and in the
    constants that are lifted."""

    calls: Sequence[Wanted]
    trace: Trace
    # A constant that had one value in all rows is kept by one family, and lifted by its reserve.
    has_reserve: bool = False
    is_reserve: bool = False


class _Group(NamedTuple):
    calls: list[Wanted]
    wanted: frozenset[int]


def families_of(
    info: KernelInfo, calls: Sequence[Wanted], lift: Lift, budget: Budget
) -> list[Family]:
    notes = enumerate(info.parameters.values())
    values = {i: values_at(i, calls) for i, note in notes if note.constant}
    widest = [*_ways(_split(calls, frozenset(values)), lift)]
    families, narrower = [], []
    for family in widest:
        pinned = {position for position in family.trace.used if len(values[position]) == 1}
        if budget.swept:  # only an integer can make code faster
            pinned = {i for i in pinned if type(numbers_in(family.calls[0])[i]) is int}
        if budget.is_lean(len(widest)):
            pinned.clear()
        families.append(replace(family, is_reserve=bool(pinned)))
        if pinned:
            narrower.append(_Group([*family.calls], frozenset(family.trace.ranges) - pinned))
    return [*(replace(family, has_reserve=True) for family in _ways(narrower, lift)), *families]


def values_at(position: int, calls: Iterable[Wanted]) -> set[Any]:
    return {call.point.specs[position] for call in calls}


def numbers_in(call: Wanted) -> list[int | float | None]:
    return [spec.number() if isinstance(spec, Constant) else None for spec in call.point.specs]


def _ways(groups: list[_Group], lift: Lift) -> Iterator[Family]:
    """Splits the groups into families, by the way that each call takes through the kernel.

    Each round traces one call of each group. The calls that would go the same way join its family.
    The rest are grouped again by their kept constants, so that the next round can trace many at
    once.
    """
    traces: dict[Question, Trace] = {}
    while groups:
        questions = [Question(calls[0].point.unhinted(), wanted) for calls, wanted in groups]
        traces |= lift({q: None for q in questions if q.wanted and q not in traces})
        unsettled, groups = groups, []
        for (calls, wanted), question in zip(unsettled, questions, strict=True):
            trace = traces.get(question, Trace())
            own, *others = _split(calls, frozenset(trace.ranges))
            conditions = conditions_of(trace)
            members, left = list[Wanted](), list[Wanted]()
            for call in own.calls:
                numbers = numbers_in(call)
                (members if all(c.holds(numbers) for c in conditions) else left).append(call)
            yield Family(members, trace)
            groups += [_Group(rest, wanted) for rest in (left, *(g.calls for g in others)) if rest]


def conditions_of(trace: Trace) -> list[Condition]:
    if trace.lifting is None:
        return []
    ranges = (
        Condition(
            Argument(i, "int"),
            *(end if x is None else x for x, end in zip(trace.ranges[i][:2], _INT32, strict=True)),
        )
        for i, example in trace.lifting.example
        if example.kind == "int"
    )
    return [*ranges, *trace.lifting.conditions]


_INT32 = -(2**31), 2**31 - 1


def _split(calls: Iterable[Wanted], free: Set[int]) -> list[_Group]:
    """Calls that are equal but for their marks, and for the numbers at the `free` positions."""
    groups: dict[object, _Group] = {}
    for call in calls:
        point, numbers = call.point, numbers_in(call)
        kinds = {i: type(numbers[i]) for i in free if numbers[i] is not None}
        specs = (kinds.get(i) or without_marks(spec) for i, spec in enumerate(point.specs))
        key = *specs, point.hints, point.runtime, point.recorded, call.layouts
        groups.setdefault(key, _Group([], frozenset(kinds))).calls.append(call)
    return [*groups.values()]
