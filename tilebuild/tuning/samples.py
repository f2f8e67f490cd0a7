"""A launch, saved so that another process can make it again."""

import pickle
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from tilebuild.bundle.facts import Call
from tilebuild.bundle.identity import KernelId
from tilebuild.bundle.model import TimedSearch
from tilebuild.comparing.verdicts import Placed
from tilebuild.spec.tuned import Entrant


class Memory(NamedTuple):
    """What some arrays share."""

    size: int  # with its margins
    lead: int  # where the arrays' bytes start
    length: int
    data: bytes  # if these are fewer, they repeat


class Snapshot(NamedTuple):
    regions: Sequence[Memory]
    arrays: Sequence[Placed]  # in the order of the parameters, the empty ones too
    grid: tuple[int, ...]


class Sample(NamedTuple):
    kernel: KernelId
    symbol: str
    arch: str
    call: Call
    values: tuple[int, ...]
    size: int  # in bytes
    is_swept: bool
    file: str  # with its contents

    def contents(self) -> Snapshot:
        found: Snapshot = pickle.loads(Path(self.file).read_bytes())
        return found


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
