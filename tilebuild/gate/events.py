"""What a process under the gate tells `coverage`, besides the runtime's own events."""

from typing import NamedTuple

from tilebuild.watching.events import Counts


class Tally(NamedTuple):
    """What a process launched under `coverage` since its last tally."""

    serial: bytes  # so that no two are equal
    launches: Counts
    misses: tuple[tuple[object, int], ...]  # how often each came, by `Missed.key`
    stall: tuple[float, str]  # the most seconds that choosing a variant took, and the kernel
    excluded: tuple[tuple[str, int], ...]  # how often each excluded kernel went to the JIT


class Narrowed(NamedTuple):
    miss: object
    point: str
