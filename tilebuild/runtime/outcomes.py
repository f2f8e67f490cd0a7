"""What became of a new kind of call. Only a process that has a listener imports this."""

from typing import NamedTuple

from tilebuild.bundle.identity import KernelId
from tilebuild.spec.observed import ObservedCall


class Chosen(NamedTuple):
    package: str
    kernel: KernelId
    arch: str
    call: ObservedCall
    symbol: str
    slow: str | None  # why, if it is


class Missed(NamedTuple):
    kernel: str
    arch: str
    call: ObservedCall | None  # None where no launch was made, as after a failed `activate`
    why: str
