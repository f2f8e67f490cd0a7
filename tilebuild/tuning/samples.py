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
    is_cut: bool = False  # it stands for a smaller class of grids, which `call` has

    @property
    def name(self) -> tuple[str, int]:
        return self.file, self.call.grid

    @property
    def timed_grid(self) -> tuple[int, ...]:
        """Blocks are independent in a kernel with no atomics, so the first ones can run alone."""
        grid, blocks = [*self.grid], grids.typical(self.call.grid)
        while self.is_cut and (total := math.prod(grid)) > blocks:
            grid[grid.index(max(grid))] = max(1, max(grid) * blocks // total)
        return tuple(grid)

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
            yield sample._replace(call=sample.call._replace(grid=number), is_cut=True)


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
