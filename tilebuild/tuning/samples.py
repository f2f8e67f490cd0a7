"""A launch, saved so that another process can make it again."""

import math
import pickle
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from tilebuild.bundle import grids
from tilebuild.bundle.facts import Call
from tilebuild.bundle.identity import KernelId
from tilebuild.bundle.model import TimedSearch
from tilebuild.comparing.verdicts import Placed
from tilebuild.spec.tuned import Entrant, Kept

_ALIKE = 4  # samples of one class whose sizes differ by less than this factor
_COUNTS = [factor << shift for shift in range(4, 11) for factor in (5, 7)]  # of blocks, 80 to 7,168


class Memory(NamedTuple):
    """What some arrays share."""

    size: int  # with its margins
    lead: int  # where the arrays' bytes start
    length: int
    data: bytes  # if these are fewer, they repeat


class Snapshot(NamedTuple):
    regions: Sequence[Memory]
    arrays: Sequence[Placed]  # in the order of the parameters, the empty ones too


class Sample(NamedTuple):
    kernel: KernelId
    symbol: str
    arch: str
    call: Call
    values: tuple[int, ...]
    grid: tuple[int, ...]
    size: int  # in bytes
    is_swept: bool
    file: str  # with its contents
    bands: Kept = ()
    cut: int = 0  # how many blocks are timed, or 0 for all; `call.grid` is the class of that count

    @property
    def name(self) -> tuple[str, int]:
        return self.file, self.call.grid

    @property
    def timed_grid(self) -> tuple[int, ...]:
        """Blocks are independent in a kernel with no atomics, so the first ones can run alone."""
        grid = [*self.grid]
        while 0 < self.cut < (total := math.prod(grid)):
            grid[grid.index(max(grid))] = max(1, max(grid) * self.cut // total)
        return tuple(grid)

    def cut_to(self, blocks: int) -> "Sample":
        return self._replace(call=self.call._replace(grid=grids.class_of(blocks)), cut=blocks)

    def contents(self) -> Snapshot:
        found: Snapshot = pickle.loads(Path(self.file).read_bytes())
        return found


def spread(samples: Iterable[Sample]) -> list[Sample]:
    """One of each size in each class. Those from outside a sweep replace others of their size."""
    found: list[Sample] = []
    for new in sorted(samples, key=lambda sample: (sample.is_swept, -sample.size)):
        sizes = (old.size for old in found if old.call.grid == new.call.grid)
        if not any(1 / _ALIKE < size / new.size < _ALIKE for size in sizes):
            found.append(new)
    return [*found, *_cut(found)]


def _cut(samples: Sequence[Sample]) -> Iterator[Sample]:
    """A class of grids that no launch had gets those of the next larger class, in part."""
    classes = {sample.call.grid for sample in samples}
    for sample in samples:
        below = max((number for number in classes if number < sample.call.grid), default=0)
        for number in range(below + 1, sample.call.grid):
            yield sample.cut_to(grids.typical(number))


def across(samples: Sequence[Sample], number: int) -> Iterator[Sample]:
    """Other counts of blocks in a class, each cut from the smallest launch that has more.

    Code that fits more blocks on the GPU at once can win at one count and lose at the next.
    """
    for count in (count for count in _COUNTS if grids.class_of(count) == number):
        if larger := [sample for sample in samples if math.prod(sample.grid) > count]:
            yield min(larger, key=lambda sample: math.prod(sample.grid)).cut_to(count)


class Saved(NamedTuple):
    """The event for a sample, which holds a dictionary and so cannot be one itself."""

    file: str

    def sample(self) -> Sample | None:
        """None if a better one has replaced it."""
        path = Path(f"{self.file}.sample")
        return pickle.loads(path.read_bytes()) if path.exists() else None


class Spent(NamedTuple):
    """The time that one process's launches of a variant took."""

    symbol: str
    swept_us: float
    other_us: float
    process: bytes


class Raced(NamedTuple):
    """A search of the library, with its candidates from the fastest on."""

    kernel: KernelId
    fingerprint: str | None
    search: TimedSearch
    entrants: tuple[Entrant, ...]
