"""One domain of a sweep, and the values in it at which host code is likely to change its mind.

Values go by their index in the domain.
"""

import math
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from random import Random
from typing import Any

_FEW = 512  # a domain of up to this many values is tried whole


class Domain:
    def __init__(self, name: str, domain: Any) -> None:
        is_sequence = hasattr(domain, "__getitem__") and not hasattr(domain, "keys")
        if not is_sequence or isinstance(domain, str | bytes):
            raise TypeError(
                f"sweep: {name} must be a range or a list, not {domain!r}. Put the value, or the "
                "values, in a list."
            )
        if not len(domain):
            raise ValueError(f"sweep: {name} has no values")
        self.name, self.values = name, domain if isinstance(domain, range) else [*domain]
        if isinstance(domain, range) and domain.step < 0:
            self.values = domain[::-1]
        elif not isinstance(domain, range) and all(type(value) is int for value in self.values):
            self.values = sorted({*self.values})
        self.is_numeric = is_numeric = isinstance(domain, range) or all(
            type(value) is int for value in self.values
        )
        # A long list of other things is searched by its indices.
        self._numbers: Sequence[int] = self.values if is_numeric else range(1, len(domain) + 1)
        self.size, self.is_whole = len(self.values), len(self.values) <= _FEW
        self._is_ordered = is_numeric or not self.is_whole

    def few(self) -> list[int]:
        """The ends, and the powers of two."""
        if not self._is_ordered:
            return [*range(self.size)]
        return sorted({0, self.size - 1, *self.at(self._powers())})

    def likely(self, literals: Iterable[int] = ()) -> list[int]:
        """Around each power of two and each number in the library's code, and at each magnitude
        with every small power of two as a divisor."""
        if self.is_whole:
            return [*range(self.size)]
        powers = self._powers()
        edges = self.at([*powers, *literals])
        rounder = (p + p // 2 + 2**k for p in powers for k in range(8) if 2**k < p // 2)
        near = (index + step for index in (0, *edges, self.size - 1) for step in (-1, 0, 1))
        found = {*range(9), *near, *self.at([*rounder, *(3 * power for power in powers)])}
        return sorted(index for index in found if 0 <= index < self.size)

    def favourites(self, literals: Iterable[int]) -> list[int]:
        """The powers of two and the library's own numbers, if it has any of those."""
        own = (self.index_of(number) for number in (*self._powers(), *literals))
        found = sorted({index for index in own if index is not None})
        return found if found and self.is_numeric else self.few()

    def index_of(self, number: int) -> int | None:
        return next((i for i in self.at([number]) if self._numbers[i] == number), None)

    def rounded(self, index: int, unit: int, up: bool) -> int:
        """The next multiple of `unit` that it has near this value, or else the value itself."""
        start = (self._numbers[index] + (unit - 1) * up) // unit * unit
        near = (self.index_of(start + (k if up else -k) * unit) for k in range(8))
        return next((i for i in near if i is not None and self.is_numeric), index)

    def around(self, index: int) -> list[int]:
        """Its neighbours, and the round values on either side of it."""
        number = self._numbers[index]
        found = {index - 1, index, index + 1}
        found.update(self.at(number // k * k + up for k in (4, 16, 128) for up in (0, k)))
        return sorted(index for index in found if 0 <= index < self.size)

    def is_least_round(self, index: int) -> bool:
        """Whether its value is odd, or as near to that as the domain allows."""
        first, second = self._numbers[:2]
        return index % 2 == (_roundness(second) < _roundness(first))

    def at(self, numbers: Iterable[int]) -> list[int]:
        """For each number within the domain's ends, the first value that is not below it."""
        low, high = self._numbers[0], self._numbers[-1]
        return [bisect_left(self._numbers, n) for n in numbers if low <= n <= high]

    def draw(self, rng: Random, manner: int) -> int:
        """By `manner`: uniform, log-uniform, or log-uniform and round as a model's sizes are."""
        if not (manner and self._is_ordered):
            return rng.randrange(self.size)
        index = min(int(math.exp(rng.uniform(0, math.log(self.size + 1)))), self.size) - 1
        if manner == 1:
            return index
        zeros = max(self._numbers[index].bit_length() - rng.choice((1, 1, 2, 3, 6)), 0)
        return self.rounded(index, 2**zeros, up=False)

    def _powers(self) -> list[int]:
        return [2**k for k in range(max(self._numbers[-1], 1).bit_length())]


def _roundness(number: int) -> float:
    return number & -number or math.inf
