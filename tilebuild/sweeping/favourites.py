"""The points that users really bring: round sizes together, and the sizes in a library's tables."""

from collections.abc import Iterator, Sequence
from itertools import islice, permutations, product
from random import Random

from tilebuild.sweeping.axes import Domain
from tilebuild.sweeping.literals import Literals
from tilebuild.sweeping.space import Point, Space

_MOST_MIXES, _MOST_ORDERS, _MOST_CHOICES = 128, 24, 8


def favourites(space: Space, literals: Literals, rng: Random) -> list[Point]:
    sizes = [i for i, axis in enumerate(space.axes) if axis.is_numeric]
    columns = [axis.favourites(literals.numbers) for axis in space.axes]
    given = [*_diagonal(space.axes, sizes)]
    for row in sorted(literals.rows):
        given += _placed(row, space.axes, sizes)
    points = [tuple(map(rng.choice, columns)) for _ in range(_MOST_MIXES)]
    for indices in dict.fromkeys(tuple(sorted(found.items())) for found in given):
        points += _completed(dict(indices), space.axes, columns, rng)
    return [*dict.fromkeys(points)]


def rounded(space: Space, point: Point) -> list[Point]:
    """The point with all its sizes made multiples of 16, or of 128, upwards and downwards."""
    pairs = [*zip(space.axes, point, strict=True)]
    ways = product((16, 128), (False, True))
    return [tuple(axis.rounded(index, *way) for axis, index in pairs) for way in ways]


def _diagonal(axes: Sequence[Domain], sizes: Sequence[int]) -> Iterator[dict[int, int]]:
    """Each power of two on all the axes that have it."""
    for power in (2**k for k in range(63)):
        if found := {i: index for i in sizes if (index := axes[i].index_of(power)) is not None}:
            yield found


def _placed(
    row: Sequence[int], axes: Sequence[Domain], sizes: Sequence[int]
) -> Iterator[dict[int, int]]:
    """A table does not say which number is which size, so this tries each order that fits."""
    fitting = [n for n in row if any(axes[i].index_of(n) is not None for i in sizes)]
    numbers = fitting[: len(sizes)]
    if len(numbers) > 1 or len(sizes) == len(numbers) == 1:
        orders = (
            {i: axes[i].index_of(n) for i, n in zip(order, numbers, strict=True)}
            for order in permutations(sizes, len(numbers))
        )
        whole = (
            {i: x for i, x in o.items() if x is not None} for o in orders if None not in o.values()
        )
        yield from islice(whole, _MOST_ORDERS)


def _completed(
    indices: dict[int, int], axes: Sequence[Domain], columns: Sequence[Sequence[int]], rng: Random
) -> Iterator[Point]:
    """With round values for the other sizes, and with several choices of all that is no size."""
    options = [
        [indices[i]]
        if i in indices
        else [rng.choice(columns[i])]
        if axis.is_numeric
        else columns[i]
        for i, axis in enumerate(axes)
    ]
    shuffled = (rng.sample(column, len(column)) for column in options)
    return islice(product(*shuffled), _MOST_CHOICES)
