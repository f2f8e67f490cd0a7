"""What a watched process tells the command that watches it, and the pipe that carries it."""

import base64
import errno
import fcntl
import os
import pickle
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple, TypeAlias

from tilebuild.bundle.identity import KernelId
from tilebuild.bundle.model import TimedSearch
from tilebuild.runtime.outcomes import Chosen, Missed, RanJit
from tilebuild.spec.model import without_marks
from tilebuild.spec.observed import ObservedCall

_END = b"-\n"


class Counts(NamedTuple):
    served: int = 0
    slow: int = 0
    missed: int = 0


class Launched(NamedTuple):
    kernel: KernelId
    arch: str
    call: ObservedCall
    file: str | None  # of the kernel's module
    sizes: tuple[str, ...] = ()  # its constants that equal an extent of one of its arrays
    kept: tuple[str, ...] = ()  # and those that cannot be lifted
    is_swept: bool = False
    is_known: bool = False  # the file has a row, tried or not, that needs the same variant


class Served(NamedTuple):
    """A launch needs no row, since the variants of an earlier one serve it."""

    kernel: KernelId
    is_swept: bool


class Unfit(NamedTuple):
    """The library, as it is installed, does not take this row of the file."""

    kernel: KernelId
    call: ObservedCall
    why: str


class Swept(NamedTuple):
    """A sweep has ended."""

    summary: str
    failure: str
    points: Counts | None = None  # under `coverage`
    is_sample: bool = False  # it left some points untried


class Tally(NamedTuple):
    """What a process launched under `coverage` since its last tally."""

    serial: bytes  # so that no two are equal
    launches: Counts
    misses: tuple[tuple[object, int], ...]  # how often each came, by `miss_key`
    stall: tuple[float, str]  # the most seconds that choosing a variant took, and the kernel


class Narrowed(NamedTuple):
    miss: object
    point: str


class Compared(NamedTuple):
    kernel: str
    symbol: str
    verdict: str  # equal, within rounding, different or not compared
    call: str
    detail: str = ""
    ratio: float | None = None  # of our kernel's time to the JIT's
    serial: bytes = b""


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


class ReadUnknown(NamedTuple):
    """On the pretend GPU, this line read a value that nothing had computed."""

    line: str
    is_shape: bool  # it made an array whose shape follows from one


class Notice(NamedTuple):
    text: str


Event: TypeAlias = (
    Launched | Served | Unfit | Searched | RanOn | Requires | NotRecorded | Chosen | Missed
) | (ReadUnknown | Notice | Swept | Tally | Narrowed | Compared)


def miss_key(miss: Missed | RanJit) -> object:
    """Equal for misses that one row would cure."""
    if miss.call is None:
        return miss
    params = tuple((name, without_marks(spec)) for name, spec in miss.call.params)
    return miss.kernel, miss.arch, miss.call._replace(params=params)


def send(pipe: str, event: Event) -> None:
    """At once, since the process may crash. A pipe needs no disk space, so nothing is dropped."""
    # The first newline ends whatever a process that was killed while writing has left.
    line = b"\n" + base64.b64encode(pickle.dumps(event)) + b"\n"
    with suppress(FileNotFoundError, BrokenPipeError):  # this process has outlived the command
        try:
            descriptor = os.open(pipe, os.O_WRONLY | os.O_NONBLOCK)
        except OSError as error:
            if error.errno == errno.ENXIO:  # nobody reads any more
                return
            raise
        os.set_blocking(descriptor, True)
        with open(descriptor, "wb") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            try:
                file.write(line)
                file.flush()
            finally:
                fcntl.flock(file, fcntl.LOCK_UN)  # a fork may hold a copy of the descriptor


def receive(descriptor: int) -> Iterator[Event]:
    """Events from the pipe, until `finish` is called."""
    with open(descriptor, "rb", closefd=False) as file:
        for line in iter(file.readline, _END):
            with suppress(ValueError, EOFError, pickle.UnpicklingError):  # empty, or cut short
                yield pickle.loads(base64.b64decode(line))


def finish(descriptor: int) -> None:
    os.write(descriptor, b"\n" + _END)
