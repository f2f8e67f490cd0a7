"""What a recorded process tells `record`."""

from typing import NamedTuple

from tilebuild.bundle.identity import KernelId
from tilebuild.bundle.model import TimedSearch
from tilebuild.record.overlaps import Pair
from tilebuild.spec.observed import ObservedCall


class Launched(NamedTuple):
    kernel: KernelId
    arch: str
    call: ObservedCall
    file: str | None  # of the kernel's module
    sizes: tuple[str, ...] = ()  # its constants that equal an extent of one of its arrays
    kept: tuple[str, ...] = ()  # the constants and factory arguments that cannot be lifted
    is_swept: bool = False
    is_known: bool = False  # the file has a row, tried or not, that needs the same variant
    need: bytes = b""  # equal for the launches that one variant serves
    turn: int = 0  # it grows as each sweep starts and ends
    overlaps: tuple[Pair, ...] = ()


class Served(NamedTuple):
    """A launch needs no row, since the variants of an earlier one serve it."""

    kernel: KernelId
    is_swept: bool


class InPlace(NamedTuple):
    """A launch gave these parameters the same memory, and needs code that allows for it."""

    kernel: KernelId
    group: tuple[str, ...]


class Unfit(NamedTuple):
    """The library, as it is installed, does not take this row of the file."""

    kernel: KernelId
    call: ObservedCall
    why: str


class Unbounded(NamedTuple):
    """A sweep was given up, since this kernel would need a variant for each point."""

    kernel: KernelId


class Searched(NamedTuple):
    kernel: KernelId
    search: TimedSearch


class RanOn(NamedTuple):
    card: str


class Requires(NamedTuple):
    """A build of the recorded kernels needs this distribution."""

    name: str
    version: str | None  # None where any will do
    module: str = ""  # the top-level one that it was found for


class NotRecorded(NamedTuple):
    kernel: str
    why: str
