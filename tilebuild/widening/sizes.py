"""Decides which sizes of an operator share a variable. It is pure.

A place is an extent of an array, or an integer argument. Its column has its value in each call.
"""

import math
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import NamedTuple, cast

from tilebuild.widening.seen import Leaf, Plain, SeenArray

Place = tuple[int, int | None]  # the index of a leaf, and an axis
Column = tuple[int | None, ...]  # None where a call lacks it


class Size(NamedTuple):
    """The product of some variables and a factor, and then a little more."""

    variables: tuple[int, ...] = ()
    factor: int = 1
    plus: int = 0
    may_be_one: bool = False  # in some calls it was broadcast


@dataclass
class Variable:
    place: Place  # which it is named after
    values: tuple[int, ...]  # in each call
    is_last: bool  # it is the last axis of a matrix, whose roundness decides the alignment
    is_ratio: bool = False  # of its place to a smaller one

    @property
    def seen(self) -> list[int]:
        return sorted({*self.values})


class Sizes:
    def __init__(
        self,
        calls: Sequence[Sequence[Leaf]],
        launched: Sequence[Set[int]],
        fixed: Set[int],
        tied: Set[frozenset[Place]],
    ) -> None:
        """`launched` has the extents in each call's launches. The leaves in `fixed` are no sizes,
        and the places in each of `tied` are known to grow together."""
        self.variables, self.at = list[Variable](), dict[Place, Size]()
        self._calls, self._tied = calls, tied
        self.columns = dict(_columns(calls, fixed))
        groups = self._equal_places()
        for group in sorted(groups, key=lambda group: max(filter(None, self.columns[group[0]]))):
            if size := self._size_of(group, groups, launched):
                self.at |= dict.fromkeys(group, size)

    def values(self, size: Size) -> tuple[int, ...]:
        """In each call."""
        columns = [self.variables[index].values for index in size.variables]
        rows = zip(*columns, strict=True) if columns else [()] * len(self._calls)
        return tuple(size.factor * math.prod(row) + size.plus for row in rows)

    def _equal_places(self) -> list[list[Place]]:
        groups: list[list[Place]] = []
        for place in sorted(
            self.columns, key=lambda p: (self.columns[p].count(None), p[1] is None)
        ):
            own = self.columns[place]
            is_number = place[1] is None and max(filter(None, own)) < 4 and not _varies(own)
            if is_number:  # such as the number of an axis
                continue
            fits = (
                g for g in groups if _agree(own, self.columns[g[0]]) and self._alike(place, g[0])
            )
            if group := next(fits, None):
                group.append(place)
            else:
                groups.append([place])
        return groups

    def _alike(self, place: Place, other: Place) -> bool:
        """An extent that was always 1 stays so, unless it is the batch of the first array."""
        if {*self.columns[place]} - {1, None}:
            return True
        return self._is_batch(place) and self._is_batch(other)

    def _is_batch(self, place: Place) -> bool:
        first = min(index for index, axis in self.columns if axis is not None)
        if place[1] != 0 or (first, 1) not in self.columns or (place[0], 1) not in self.columns:
            return False
        is_like = self._rank(place) == self._rank((first, 0)) > 2
        is_like |= (
            _agree(self.columns[first, 1], self.columns[place[0], 1]) and self._rank(place) > 2
        )
        return {*self.columns[first, 0]} <= {1, None} and (is_like or place[0] == first)

    def _size_of(
        self, group: list[Place], groups: list[list[Place]], launched: Sequence[Set[int]]
    ) -> Size | None:
        own = self.columns[group[0]]
        if not {*own} - {1, None} and not self._is_batch(group[0]):
            return Size()
        if size := next((s for s in self._related(group) if _agree(own, self.values(s))), None):
            return size
        if 1 in own:
            wide = tuple(None if value == 1 else value for value in own)
            for other in (g for g in groups if g is not group and self._is_beside(group, g, True)):
                if any(wide) and _agree(wide, self.columns[other[0]]):
                    size = self.at.get(other[0]) or self._new(other, self.columns[other[0]])
                    self.at |= dict.fromkeys(other, size)
                    return size._replace(may_be_one=True)
        if group[0] in self.at:
            return None
        if all(axis is None for _, axis in group):
            is_extent = all(value in extents for value, extents in zip(own, launched, strict=True))
            extents = (column for (_, axis), column in self.columns.items() if axis is not None)
            is_extent = is_extent and not any(_divides(own, column) for column in extents)
            is_base = any(self._in_proportion(group, other) for other in groups)
            return self._new(group, own) if is_extent or is_base else None
        for other in (g for g in groups if g[0] in self.at and self._is_beside(group, g)):
            base = self.at[other[0]]
            if _divides(values := self.values(base), own) and len(base.variables) == 1:
                ratios = tuple(n and n // k for n, k in zip(own, values, strict=True))
                ratio = self._new(group, ratios, is_ratio=True)
                return base._replace(variables=base.variables + ratio.variables)
        return self._new(group, own)

    def _related(self, group: list[Place]) -> Iterator[Size]:
        """What the places may be in terms of those that have a size already."""
        own, known = self.columns[group[0]], [*dict.fromkeys(self.at.values())]
        known = [size for size in known if size.variables and not (size.plus or size.may_be_one)]
        if _varies(own) or any(self._holds_offsets(place) for place in group):
            yield from (size._replace(plus=1) for size in known)
        for size in known:
            others = [place for place in self.at if self.at[place] == size]
            if factor := self._in_proportion(others, group):
                yield size._replace(factor=size.factor * factor)
        products = [*combinations_with_replacement(known, 2)] * _varies(own)
        for index in {index for index, _ in self.at} if group[0][1] is None else ():
            products.append(tuple(s for (i, _), s in self.at.items() if i == index))  # type: ignore[arg-type]
        for sizes in products:
            variables = tuple(index for size in sizes for index in size.variables)
            yield Size(variables, math.prod(size.factor for size in sizes))

    def _in_proportion(self, small: list[Place], large: list[Place]) -> int:
        """The factor, or 0. Two axes of one array are free, unless the library says otherwise."""
        pairs = [*_both(self.columns[small[0]], self.columns[large[0]])]
        factor = pairs[0][1] // pairs[0][0] if pairs else 0
        is_tied = any(frozenset([a, b]) in self._tied for a in small for b in large)
        is_shown = len({*pairs}) > 1 and not {i for i, _ in small} & {i for i, _ in large}
        holds = factor > 1 and all(b == factor * a for a, b in pairs)
        return factor * (holds and (is_tied or is_shown))

    def _is_beside(self, group: list[Place], other: list[Place], any_rank: bool = False) -> bool:
        """Whether they are the same leading axis of two arrays that are alike in the others."""
        for (one, axis), (two, theirs) in ((a, b) for a in group for b in other):
            rank = self._rank((one, axis))
            if axis is None or axis != theirs or one == two or not 2 < rank > axis + 1:
                continue
            rest = (((one, a), (two, a)) for a in range(rank) if a != axis)
            if (
                any_rank
                or rank == self._rank((two, axis))
                and all(_agree(self.columns[a], self.columns[b]) for a, b in rest)
            ):
                return True
        return False

    def _holds_offsets(self, place: Place) -> bool:
        found = [
            leaf.integers for call in self._calls if isinstance(leaf := call[place[0]], SeenArray)
        ]
        is_flat = self._rank(place) == 1
        return is_flat and all(x and x.is_sorted and x.low == 0 < x.high for x in found)

    def _rank(self, place: Place) -> int:
        return sum(index == place[0] and axis is not None for index, axis in self.columns)

    def _new(self, group: list[Place], column: Column, is_ratio: bool = False) -> Size:
        plus = not is_ratio and all(map(self._holds_offsets, group)) and 1 not in column
        usual = next(filter(None, column))
        values = tuple((value or usual) - plus for value in column)
        is_last = not is_ratio and any(0 < (p[1] or 0) == self._rank(p) - 1 for p in group)
        place = next((place for place in group if place[1] is None), group[0])
        self.variables.append(Variable(place, values, is_last, is_ratio))
        return Size((len(self.variables) - 1,), plus=int(plus))


def _columns(calls: Sequence[Sequence[Leaf]], fixed: Set[int]) -> Iterator[tuple[Place, Column]]:
    for index, leaves in enumerate(zip(*calls, strict=True)):
        shapes = [leaf.shape if isinstance(leaf, SeenArray) else None for leaf in leaves]
        for axis in range(len(next(filter(None, shapes), ()))):
            column = tuple(shape[axis] or None if shape else None for shape in shapes)
            yield from [((index, axis), column)] * any(column)
        numbers = tuple(leaf.number if isinstance(leaf, Plain) else None for leaf in leaves)
        if index not in fixed and all(type(n) is int and n > 0 for n in numbers):
            yield (index, None), cast(Column, numbers)


def _both(one: Column, other: Column) -> Iterator[tuple[int, int]]:
    return ((a, b) for a, b in zip(one, other, strict=True) if a and b)


def _agree(one: Column, other: Column) -> bool:
    return {a == b for a, b in _both(one, other)} == {True}


def _divides(one: Column, other: Column) -> bool:
    return {b % a for a, b in _both(one, other)} == {0}


def _varies(column: Column) -> bool:
    return len({*column} - {None}) > 1
