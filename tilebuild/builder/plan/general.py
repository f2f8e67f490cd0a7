"""`generalize`: a few general calls that stand in for rows which differ only by request."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

from tilebuild.builder.plan.layouts_in_common import Arrays, common_layouts, unmarked, with_arrays
from tilebuild.builder.plan.listing import Listed
from tilebuild.builder.plan.points import Point, Wanted
from tilebuild.builder.plan.probing import Prober
from tilebuild.builder.plan.roles import roles_of
from tilebuild.bundle.constants import Constant
from tilebuild.bundle.model import Lifted, Scalar
from tilebuild.cutile.model import Lifting, Use
from tilebuild.spec.model import Spec
from tilebuild.spec.rungs import arrays_in

_FEW_CALLS = 8  # up to this many keep their exact variants
_MANY_VALUES = 4
_LEAST_DIVISOR, _MOST_DIVISOR = 4, 16  # what lets the compiler move 16 bytes at a time


@dataclass
class Outcome:
    """What became of the constants that were worth lifting, for `plan` to show."""

    lifted: dict[str, set[Lifted]] = field(default_factory=dict)
    kept: dict[str, str] = field(default_factory=dict)  # and why
    crowded: dict[str, int] = field(default_factory=dict)  # kept, with this many values


@dataclass(frozen=True)
class _Group:
    """Calls that differ only in their marks and in the constants that are still `open`."""

    calls: list[Wanted]
    open: tuple[str, ...]
    is_shortcut: bool = False  # a more general group serves its calls too


def generalized(
    kernel: Listed, calls: dict[Wanted, set[str]], prober: Prober
) -> tuple[dict[Wanted, set[str]], Outcome]:
    """The calls to build, each with its archs."""
    maker = _Maker(kernel, calls, prober)
    wanted: dict[Wanted, set[str]] = {}
    if len({call.point for call in calls}) <= _FEW_CALLS:
        for call, archs in calls.items():
            exact = call._replace(layouts=()) if call.point.is_recorded() else call
            wanted.setdefault(exact, set()).update(archs)
    for call, archs in maker.general_calls():
        wanted.setdefault(call, set()).update(archs)
    return wanted, maker.outcome


class _Maker:
    def __init__(self, kernel: Listed, calls: dict[Wanted, set[str]], prober: Prober) -> None:
        self._kernel, self._calls, self._prober = kernel, calls, prober
        self._places = {name: place for place, name in enumerate(kernel.info.parameters)}
        self._values = {name: self._numbers(calls, name) for name in self._places}
        # Marks are compared over all calls of one form, whatever their constants and hints.
        self._layouts: dict[Arrays, Counter[Arrays]] = {}
        for call in calls:
            if call.point.is_recorded():
                arrays = tuple(arrays_in(call.point.specs))
                self._layouts.setdefault(tuple(map(unmarked, arrays)), Counter())[arrays] += 1
        self.outcome = Outcome()

    def general_calls(self) -> Iterator[tuple[Wanted, set[str]]]:
        settled = list(self._settled())
        recorded = (g.calls[0].point for g, _ in settled if g.calls[0].point.is_recorded())
        probes = self._prober.probe(self._kernel, recorded)
        for group, lifting in settled:
            first = group.calls[0]._replace(candidate=all(call.candidate for call in group.calls))
            archs = set().union(*(self._calls[call] for call in group.calls))
            probe = probes.get(first.point.unhinted())
            stand_ins = [*self._stand_ins(first, lifting, probe.use if probe else None)]
            loops = [(self._places[stop], self._places[step]) for stop, step in lifting.block_loops]
            for call in *stand_ins, *_single_passes(stand_ins, group.calls, loops):
                yield call._replace(layouts=()) if group.is_shortcut else call, archs
        for name in self.outcome.kept:
            numbers = [constant.value() for constant in self._values[name]]
            if sum(not _is_power_of_two(number) for number in numbers) >= _MANY_VALUES:
                self.outcome.crowded[name] = len(numbers)

    def _settled(self) -> Iterator[tuple[_Group, Lifting]]:
        """Groups whose open constants can all be lifted. A kept one splits its group, and each
        part is asked anew, since another value may take the kernel down another path."""
        counts = {name: len(values) for name, values in self._values.items()}
        worth = (n for n in counts if counts[n] > 1 or counts[n] and n in self._kernel.info.unread)
        groups = self._split(self._calls, sorted(worth, key=lambda name: -counts[name]))
        while groups:
            asked: dict[Point, dict[str, tuple[int, int] | None]] = {}
            for group in groups:  # those that differ only in their hints share an answer
                hulls = asked.setdefault(group.calls[0].point.unhinted(), {})
                hulls |= {n: self._hull(group.calls, n, hulls.get(n)) for n in group.open}
            answers = self._prober.lift(self._kernel, {p: h for p, h in asked.items() if h})
            unsettled, groups = groups, []
            for group in unsettled:
                lifting = answers.get(group.calls[0].point.unhinted(), Lifting({}, {}))
                self.outcome.kept = lifting.kept | self.outcome.kept
                parts = self._split(group.calls, [n for n in group.open if n in lifting.lifted])
                yield replace(parts[0], is_shortcut=group.is_shortcut), lifting
                groups += [replace(part, is_shortcut=group.is_shortcut) for part in parts[1:]]
                groups += self._shortcuts(parts[0], lifting)

    def _shortcuts(self, group: _Group, lifting: Lifting) -> list[_Group]:
        """A loop of a known, short length is compiled away. So where the constants that set a
        length took few values, each value also gets variants that keep it."""
        others = [name for name in group.open if name not in lifting.looping]
        parts = self._split(group.calls, others) if len(others) < len(group.open) else []
        if len(parts) > _MANY_VALUES or not group.calls[0].point.is_recorded():
            return []
        return [replace(part, is_shortcut=True) for part in parts]

    def _split(self, calls: Iterable[Wanted], names: list[str]) -> list[_Group]:
        groups: dict[object, _Group] = {}
        for call in calls:
            point = call.point
            specs: list[object] = [*with_arrays(point.specs, map(unmarked, arrays_in(point.specs)))]
            numbers = {n: c for n in names if (c := _number(point.specs[self._places[n]]))}
            for name, constant in numbers.items():
                specs[self._places[name]] = constant.kind
            key = *specs, point.hints, point.runtime, point.is_recorded(), call.layouts
            groups.setdefault(key, _Group([], tuple(numbers))).calls.append(call)
        return [*groups.values()]

    def _stand_ins(self, call: Wanted, lifting: Lifting, use: Use | None) -> Iterator[Wanted]:
        for name, values in lifting.lifted.items():
            self.outcome.lifted.setdefault(name, set()).add(values)
        plain = self._lifted(call.point, lifting.lifted)
        divisors = {n: self._with_divisor(n, lifting.lifted[n]) for n in lifting.addressing}
        divisible = self._lifted(call.point, lifting.lifted | divisors)
        if not call.point.is_recorded():
            yield call._replace(point=plain)
            if divisible != plain:
                yield call._replace(point=divisible, layouts=(call.layouts or ("packed",))[:1])
            return
        form = tuple(map(unmarked, arrays_in(plain.specs)))
        in_all, *better = common_layouts(self._layouts[form], roles_of(plain.specs, use))
        rungs = tuple(dict.fromkeys([*(call.layouts or ()), "strided"]))
        yield call._replace(point=_with_arrays(plain, in_all), layouts=rungs)
        for arrays in better or [in_all] * (divisible != plain):
            yield call._replace(point=_with_arrays(divisible, arrays), layouts=())

    def _lifted(self, point: Point, lifted: dict[str, Lifted]) -> Point:
        specs = list(point.specs)
        for name, values in lifted.items():
            constant = _number(specs[self._places[name]])
            dtype = "int32" if constant and constant.kind == "int" else "float32"
            specs[self._places[name]] = Scalar(dtype, values)
        return Point(tuple(specs), point.hints, point.runtime.union(lifted))

    def _with_divisor(self, name: str, values: Lifted) -> Lifted:
        numbers = (int(c.text) if c.kind == "int" else 1 for c in self._values[name])
        divisor = math.gcd(_MOST_DIVISOR, *numbers)
        return values._replace(divisor=divisor if divisor >= _LEAST_DIVISOR else 1)

    def _numbers(self, calls: Iterable[Wanted], name: str) -> set[Constant]:
        """The values of a ct.Constant parameter that are numbers."""
        if not self._kernel.info.parameters[name].constant:
            return set()
        return {c for call in calls if (c := _number(call.point.specs[self._places[name]]))}

    def _hull(
        self, calls: list[Wanted], name: str, more: tuple[int, int] | None
    ) -> tuple[int, int] | None:
        integers = [int(c.text) for c in self._numbers(calls, name) if c.kind == "int"]
        return (
            (min([*integers, *(more or ())]), max([*integers, *(more or ())])) if integers else None
        )


def _single_passes(
    stand_ins: list[Wanted], calls: list[Wanted], loops: list[tuple[int, int]]
) -> Iterator[Wanted]:
    """Variants without those persistent loops that ran at most once in any of the calls."""

    def value(call: Wanted, place: int) -> int:
        constant = _number(call.point.specs[place])
        return int(constant.text) if constant else 0

    steps = {a: b for a, b in loops if any(value(call, a) <= value(call, b) for call in calls)}
    for call in stand_ins if steps else ():
        specs = tuple(
            spec._replace(lifted=spec.lifted._replace(at_most=steps.get(place)))
            if isinstance(spec, Scalar) and spec.lifted
            else spec
            for place, spec in enumerate(call.point.specs)
        )
        best = () if call.point.is_recorded() else (call.layouts or ("packed",))[:1]
        yield call._replace(point=replace(call.point, specs=specs), layouts=best)


def _number(spec: Spec) -> Constant | None:
    return spec if isinstance(spec, Constant) and spec.kind in ("int", "float") else None


def _is_power_of_two(number: float) -> bool:
    return math.frexp(number)[0] in (0, 0.5)


def _with_arrays(point: Point, arrays: Arrays) -> Point:
    return replace(point, specs=with_arrays(point.specs, arrays))
