"""The points of one sweep, and what became of the step at those that were run."""

import inspect
import itertools
import math
import os
import sys
import time
import traceback
import zlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from random import Random
from typing import Any

from tilebuild.errors import Error
from tilebuild.sweeping.axes import Domain

Point = tuple[int, ...]  # an index for each axis

_WARM_UPS, _WHOLE = 12, 5
_SECONDS_A_LINE = 10


class Space:
    def __init__(self, step: Callable[..., object], domains: Mapping[str, Any]) -> None:
        if not callable(step):
            raise TypeError(f"sweep: the first argument must be a function, not {step!r}")
        self._step, self.name = step, getattr(step, "__name__", "the step")
        self.axes = [Domain(name, domain) for name, domain in domains.items()]
        try:
            with suppress(ValueError):  # it has no signature
                inspect.signature(step, follow_wrapped=False).bind(**domains)
        except TypeError as error:
            given = ", ".join(domains)
            raise TypeError(f"sweep: {self.name} cannot take {given}: {error}") from None
        self.size = math.prod(axis.size for axis in self.axes)
        self.runs = self.failures = 0
        self.serial = time.time_ns(), os.getpid()  # it orders sweeps, and tells them apart
        self.status: Callable[[], str] = str  # for the line of progress
        self._first_failure, self._last_line = "", time.monotonic()

    def run(self, point: Point) -> bool:
        """False if the step raised."""
        self.runs += 1
        if time.monotonic() - self._last_line > _SECONDS_A_LINE:
            self._last_line = time.monotonic()
            print(
                f"tilebuild: {self.name}: {self.runs:,} points{self.status()}",
                file=sys.stderr,
                flush=True,
            )
        try:
            self._step(**self.values(point))
        except Exception as error:
            self.failures += 1
            if not self._first_failure:
                frames = error.__traceback__ and error.__traceback__.tb_next
                lines = traceback.format_exception(type(error), error, frames)
                self._first_failure = f"{self.text(point)}:\n{''.join(lines).rstrip()}"
            return False
        return True

    def failure(self) -> str:
        if not self.failures:
            return ""
        cure = " Let it return early where the library does not take a point."
        return (
            f"{self.name} raised at {self.failures:,} of {self.runs:,} points."
            f"{cure * (self.failures < self.runs)} The first was {self._first_failure}"
        )

    def warm_up(self) -> None:
        for point in self.spread(_WARM_UPS):
            self.run(point)
        if self.failures:
            raise Error(self.failure())

    def values(self, point: Point) -> dict[str, Any]:
        return {axis.name: axis.values[i] for axis, i in zip(self.axes, point, strict=True)}

    def text(self, point: Point) -> str:
        return ", ".join(f"{name}={value!r}" for name, value in self.values(point).items())

    def is_small(self, points: int) -> bool:
        """Whether to run it whole, in place of this many random points."""
        return self.size <= _WHOLE * points

    def whole(self) -> Iterator[Point]:
        return itertools.product(*(range(axis.size) for axis in self.axes))

    def spread(self, count: int) -> list[Point]:
        """At most this many, with each size from its least to its greatest."""
        if self.size <= count:
            return [*self.whole()]
        columns = (
            [few[len(few) * i // count] for i in range(count - 1)] + few[-1:]
            for few in map(Domain.few, self.axes)
        )
        return self._side_by_side(columns, Random(0))

    def likely(self, rng: Random, literals: Iterable[int] = ()) -> list[Point]:
        """Each likely value of each axis is in some point."""
        return self._side_by_side((axis.likely(literals) for axis in self.axes), rng)

    def drawn(self, half: int) -> Iterator[Point]:
        """Distinct random points, by turns uniform, log-uniform and round. `record` draws from one
        half of the space, and `coverage` from the other."""
        rng, seen, manners = Random(half), set[Point](), deque(range(3))
        while manners:
            manner = manners.popleft()
            draws = (tuple(axis.draw(rng, manner) for axis in self.axes) for _ in range(999))
            own = (p for p in draws if zlib.crc32(repr(p).encode()) % 1021 % 2 == half)
            if (point := next((p for p in own if p not in seen), None)) is not None:
                seen.add(point)
                manners.append(manner)
                yield point

    def _side_by_side(self, columns: Iterable[list[int]], rng: Random) -> list[Point]:
        lists = [rng.sample(column, len(column)) for column in columns]
        rows = itertools.islice(
            zip(*map(itertools.cycle, lists), strict=True), max(map(len, lists))
        )
        return [*dict.fromkeys(rows)]
