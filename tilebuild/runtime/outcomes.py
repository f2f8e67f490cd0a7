"""What became of a new kind of call. Only a process that has a listener imports this."""

from typing import NamedTuple

from tilebuild.bundle.identity import KernelId
from tilebuild.spec.observed import ObservedCall


class Chosen(NamedTuple):
    package: str
    kernel: KernelId
    arch: str
    is_loaded: bool  # it is no live kernel
    symbol: str
    slow: str | None  # why, if it is


class Missed(NamedTuple):
    kernel: str
    arch: str
    # Without the constants that the kernel lifts. None where no launch was made, as after a failed
    # `activate`.
    call: ObservedCall | None
    why: str


class RanJit(NamedTuple):
    """Unlike the others, this is sent for each launch."""

    kernel: str
    arch: str
    call: ObservedCall
