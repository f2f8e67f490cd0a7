"""Guesses how far each size of a step may go, and narrows that to what the library takes.

A range ends where the library refuses, or where a tile would grow so large that the compiler takes
minutes. A size whose values need many variants gets a longer step. If each value needs its own, it
keeps the values seen, and powers of two.
"""

import math
from collections.abc import Hashable, Iterator, Sequence
from itertools import count, islice
from random import Random

from tilebuild.widening.sizes import Variable
from tilebuild.widening.steps import Step
from tilebuild.widening.trying import Tried, Trier

_ROUND = 8  # elements; the least that keeps rows of 16-bit floats aligned
_WIDEST, _LONGEST, _LARGEST_GROUP = 2**15, 2**16, 2**4  # however small the tests' sizes were
_LARGEST_TILE, _FEW_LAUNCHES = 2**15, 64
_ELEMENTS, _MOST_ELEMENTS = 2**27, 2**31
_NARROWEST = 2**6  # however large they were
_PROBES, _CROWDED = 64, 47  # so many families among so many values mean more than about a hundred
_ALL_NEW = 24  # and so do this many values in a row that each bring a new family


def widened(step: Step, trier: Trier, calls: Sequence[int]) -> Step:
    """The step with its domains and limits. `calls` are the ones to start from."""
    finder = _Finder(step, trier, calls)
    variables = step.sizes.variables
    units = [finder.unit(index) for index in range(len(variables))]
    for index in (index for index, unit in enumerate(units) if unit is None):
        for other in range(len(variables)):
            tie = frozenset([variables[index].place, variables[other].place])
            if other != index and tie not in step.tied and finder.grow_together(index, other):
                return widened(Step(step.calls, {*step.tied, tie}), trier, calls)
    step.domains = [*map(finder.domain, range(len(variables)), units)]
    finder.set_limits()
    return step


class _Finder:
    def __init__(self, step: Step, trier: Trier, calls: Sequence[int]) -> None:
        self._step, self._trier, self._variables = step, trier, step.sizes.variables
        tried = {call: trier.run(step, call, {}) for call in calls}
        self._starts = {call: outcome for call, outcome in tried.items() if outcome.is_taken}
        self._grown: dict[Hashable, set[int]] = {}  # the variables that each launched array has
        self._in_tiles = set[int]()

    def _taken(self, index: int, value: int) -> Iterator[tuple[Tried, Tried]]:
        """For each start that the library takes with this value: how it was, and how it is."""
        for call, start in self._starts.items():
            if (outcome := self._trier.run(self._step, call, {index: value})).is_taken:
                for key, now in outcome.elements.items():
                    if now != start.elements.get(key, now):
                        self._grown.setdefault(key, set()).add(index)
                yield start, outcome

    def unit(self, index: int) -> int | None:
        """What its values are multiples of: 0 for powers of two, and None if it takes no other."""
        variable = self._variables[index]
        common, least = math.gcd(*variable.seen), variable.seen[0]
        powers = [2**k for k in range(common.bit_length()) if common % 2**k == 0]
        for unit in (
            *(p for p in powers if not variable.is_last or p >= min(_ROUND, powers[-1])),
            common,
        ):
            odd = (n * unit for n in count(max(least // unit | 1, 3), 2))
            values = islice((value for value in odd if value not in variable.seen), 3)
            if any(any(self._taken(index, value)) for value in values):
                return unit
        near = {2 ** least.bit_length(), 2 ** max(least.bit_length() - 2, 0)} - {*variable.seen}
        is_free = any(any(self._taken(index, value)) for value in near)
        return 0 if is_free or len(variable.seen) > 1 and _are_powers(variable.seen) else None

    def grow_together(self, *indices: int) -> bool:
        for call in self._starts:
            doubled = {index: 2 * self._variables[index].values[call] for index in indices}
            if self._trier.run(self._step, call, doubled).is_taken:
                return not self._trier.run(
                    self._step, call, {indices[1]: doubled[indices[1]]}
                ).is_taken
        return False

    def domain(self, index: int, unit: int | None) -> Sequence[int]:
        variable, name = self._variables[index], self._step.variables[index]
        if unit is None:
            self._step.notes.append(f"{name} keeps its values, since the library took no other")
            return variable.seen
        # A last axis of 1 makes another axis the contiguous one, which doubles the variants.
        least = min(max(variable.seen[0] // 8, 2), _NARROWEST) if variable.is_last else 1
        top = self._top(index, unit or 1, _bound(variable))
        if not unit:
            return _powers(variable, least, top)
        values = _multiples(unit, least, top)
        if not self._is_crowded(index, values):
            return values
        longer = [_multiples(unit << k, least, top) for k in range(1, top.bit_length())]
        longer = [own for own in longer if len(own) >= 4 * _PROBES]
        # Each new family costs a run of the front end, so the longest step is tried first.
        if not longer or self._is_crowded(index, longer[-1]):
            self._step.notes.append(f"{name} takes few values, as each needs its own variant")
            return _powers(variable, least, min(top, 4 * variable.seen[-1]))
        self._step.notes.append(f"{name} has a long step, as its values need many variants")
        return next((own for own in longer[:-1] if not self._is_crowded(index, own)), longer[-1])

    def _is_crowded(self, index: int, values: range) -> bool:
        if len(values) < _PROBES:
            return False
        families, repeats = set[Hashable](), 0
        for tried, value in enumerate(Random(0).sample(values, _PROBES), 1):
            _, outcome = next(self._taken(index, value), (None, Tried()))
            repeats += outcome.families <= families
            families |= outcome.families
            if repeats > _PROBES - _CROWDED:
                return False
            if tried == _ALL_NEW and not repeats:
                break
        return True

    def _top(self, index: int, unit: int, bound: int) -> int:
        top, tile = self._variables[index].seen[-1], 0
        while top < bound:
            value = -(-(2 ** top.bit_length()) // unit) * unit
            pairs = [*self._taken(index, value)]
            if not pairs or any(_is_too_much(*pair) for pair in pairs):
                self._in_tiles.update([index] * any(now.tile > was.tile for was, now in pairs))
                return top
            top, before, tile = value, tile, max(now.tile for _, now in pairs)
            self._in_tiles.update([index] * (top >= bound and tile > before > 0))
        return top

    def set_limits(self) -> None:
        """No array may be huge, and no tile either where several sizes decide it together."""
        step, by_leaf = self._step, dict[int, set[int]]()
        for (leaf, _), size in step.sizes.at.items():
            by_leaf.setdefault(leaf, set()).update(size.variables)
        groups = [*by_leaf.values(), *self._grown.values()]
        products = {tuple(sorted(x)) for x in groups if not any(x < other for other in groups)}
        seen = max(map(self._largest, products), default=1)
        limit = min(max(_ELEMENTS, 4 * 2 ** seen.bit_length()), _MOST_ELEMENTS)
        for own in products:
            if math.prod(step.domains[index][-1] for index in own) >= limit:
                step.limits[own] = limit
        if len(own := tuple(sorted(self._in_tiles))) > 1:
            step.limits[own] = 4 * 2 ** self._largest(own).bit_length()

    def _largest(self, indices: Sequence[int]) -> int:
        columns = (self._variables[index].values for index in indices)
        return max(map(math.prod, zip(*columns, strict=True)), default=1)


def _bound(variable: Variable) -> int:
    if variable.is_ratio:
        return max(variable.seen[-1], _LARGEST_GROUP)
    most = variable.seen[-1]
    return (
        max(4 * most, _WIDEST)
        if variable.is_last
        else max(min(16 * most, 2**20), 2 * most, _LONGEST)
    )


def _is_too_much(was: Tried, now: Tried) -> bool:
    launches = max(_FEW_LAUNCHES, 4 * len(was.launches))
    return now.tile > max(_LARGEST_TILE, was.tile) or len(now.launches) > launches


def _multiples(unit: int, least: int, most: int) -> range:
    return range(-(-least // unit) * unit, most + 1, unit)


def _powers(variable: Variable, least: int, most: int) -> list[int]:
    powers = (2**k for k in range(most.bit_length()))
    return sorted({*variable.seen, *(power for power in powers if power >= least)})


def _are_powers(values: Sequence[int]) -> bool:
    return all(value & value - 1 == 0 for value in values)
