"""Sorts a kernel's calls into families: those that one general variant can stand for."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from tilebuild.builder.frontend.messages import KernelInfo
from tilebuild.builder.plan.points import Point, Wanted
from tilebuild.bundle.constants import Constant
from tilebuild.bundle.model import Lifted
from tilebuild.cutile.model import Lifting
from tilebuild.spec.model import Spec, without_marks

_MANY_VALUES = 4

Hulls = dict[str, tuple[int, int] | None]  # the least and the greatest value; None for a float
Lift = Callable[[Mapping[Point, Hulls]], Mapping[Point, Lifting]]  # asks the front end


@dataclass(frozen=True)
class Family:
    """Calls that differ only in their marks and in the constants that are lifted."""

    calls: Sequence[Wanted]
    lifting: Lifting
    fixes_loops: bool = False  # another family serves its calls too, with loops of any length


@dataclass
class Outcome:
    """What became of the constants that were worth lifting, for `plan` to show."""

    lifted: dict[str, set[Lifted]] = field(default_factory=dict)
    kept: dict[str, str] = field(default_factory=dict)  # and why
    crowded: dict[str, int] = field(default_factory=dict)  # kept, with this many values


@dataclass(frozen=True)
class _Group:
    calls: list[Wanted]
    open: tuple[str, ...]  # the constants that may yet be lifted
    fixes_loops: bool = False


def families_of(info: KernelInfo, calls: Sequence[Wanted], lift: Lift) -> Iterator[Family]:
    """A constant that is kept splits its group, and each part is asked about again, since another
    value may take the kernel down another path."""
    counts = {name: len(numbers_of(info, calls, name)) for name in info.parameters}
    worth = (n for n in counts if counts[n] > 1 or counts[n] and n in info.unread)
    groups = _split(info, calls, sorted(worth, key=lambda name: -counts[name]))
    while groups:
        asked: dict[Point, Hulls] = {}
        for group in groups:  # those that differ only in their hints share an answer
            hulls = asked.setdefault(group.calls[0].point.unhinted(), {})
            hulls |= {n: _hull(info, group.calls, n, hulls.get(n)) for n in group.open}
        answers = lift({point: hulls for point, hulls in asked.items() if hulls})
        unsettled, groups = groups, []
        for group in unsettled:
            lifting = answers.get(group.calls[0].point.unhinted(), Lifting({}, {}))
            first, *rest = _split(info, group.calls, [n for n in group.open if n in lifting.lifted])
            yield Family(first.calls, lifting, group.fixes_loops)
            groups += [replace(part, fixes_loops=group.fixes_loops) for part in rest]
            groups += _by_loop_length(info, first, lifting)


def outcome_of(info: KernelInfo, families: Sequence[Family]) -> Outcome:
    outcome, calls = Outcome(), [call for family in families for call in family.calls]
    for family in families:
        outcome.kept = family.lifting.kept | outcome.kept
        for name, values in family.lifting.lifted.items():
            outcome.lifted.setdefault(name, set()).add(values)
    for name in outcome.kept:
        numbers = [constant.value() for constant in numbers_of(info, calls, name)]
        if sum(math.frexp(number)[0] not in (0, 0.5) for number in numbers) >= _MANY_VALUES:
            outcome.crowded[name] = len(numbers)  # powers of two are most often tile sizes
    return outcome


def numbers_of(info: KernelInfo, calls: Iterable[Wanted], name: str) -> set[Constant]:
    """The values of a ct.Constant parameter that are numbers."""
    if not info.parameters[name].constant:
        return set()
    position = [*info.parameters].index(name)
    return {c for call in calls if (c := number_in(call.point.specs[position]))}


def number_in(spec: Spec) -> Constant | None:
    return spec if isinstance(spec, Constant) and spec.kind in ("int", "float") else None


def _by_loop_length(info: KernelInfo, group: _Group, lifting: Lifting) -> list[_Group]:
    """A loop of a known, short length is compiled away. So where the constants that set a length
    took few values, each value also gets variants that keep it."""
    others = [name for name in group.open if name not in lifting.looping]
    parts = _split(info, group.calls, others) if len(others) < len(group.open) else []
    if len(parts) > _MANY_VALUES or not group.calls[0].point.recorded:
        return []
    return [replace(part, fixes_loops=True) for part in parts]


def _split(info: KernelInfo, calls: Iterable[Wanted], names: list[str]) -> list[_Group]:
    groups: dict[object, _Group] = {}
    for call in calls:
        point = call.point
        specs = dict[str, object](
            zip(info.parameters, map(without_marks, point.specs), strict=True)
        )
        given = dict(zip(info.parameters, point.specs, strict=True))
        kinds = {name: c.kind for name in names if (c := number_in(given[name]))}
        key = *(specs | kinds).values(), point.hints, point.runtime, point.recorded, call.layouts
        groups.setdefault(key, _Group([], tuple(kinds))).calls.append(call)
    return [*groups.values()]


def _hull(
    info: KernelInfo, calls: list[Wanted], name: str, more: tuple[int, int] | None
) -> tuple[int, int] | None:
    integers = [int(c.text) for c in numbers_of(info, calls, name) if c.kind == "int"]
    return (min([*integers, *(more or ())]), max([*integers, *(more or ())])) if integers else None
