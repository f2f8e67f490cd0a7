"""What a process tells `compare`."""

from typing import NamedTuple

from tilebuild.bundle.identity import KernelId

BOTH_REFUSE = "tilebuild and the JIT both refuse it"


class Compared(NamedTuple):
    kernel: KernelId
    symbol: str
    verdict: str  # equal, within rounding, different or not compared
    call: str
    detail: str = ""
    ratio: float | None = None  # of our kernel's time to the JIT's
    serial: bytes = b""
