"""What goes into the front end and what comes out. This module does not import cuda-tile."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tilebuild.bundle.expressions import Expression, Lifting
from tilebuild.bundle.model import Lifted, Param, arch_number
from tilebuild.errors import choices

OLDEST_ARCH = "sm_80"


class Target(NamedTuple):
    arch: str | None  # None for no arch in particular
    bytecode_version: str
    line_info: bool = False


class Signature(NamedTuple):
    symbol: str
    params: tuple[Param, ...]  # they may go on with a value for each of `closure_numbers`
    jit_padding: bool = False  # undetermined padding stays so, as under the JIT
    lifting: Lifting | None = None


class Access(NamedTuple):
    """How much a kernel moves of one array at a time. `tile` and `gather` have the most."""

    tile: tuple[int, ...]  # extents, along each axis of the array; all 0 if it moves no tile
    gather: int  # elements, through pointers: gathers, scatters and atomics
    reads: frozenset[int] = frozenset()  # the elements of each load
    writes: frozenset[int] = frozenset()  # and of each other access


class Use(NamedTuple):
    """What a kernel does with one signature."""

    arrays: tuple[Access, ...]
    undetermined: bool  # some load may give elements of no defined value
    atomics: bool  # or other ordered accesses, through which blocks may wait for each other
    float_sums: bool = (
        False  # a sum, scan or matrix product of floats, whose order hints may change
    )


class Lowered(NamedTuple):
    bytecode: bytes
    digests: dict[str, str]  # by symbol, of the bytecode that the signature gives alone
    uses: dict[str, Use]
    liftings: dict[str, Lifting]  # what the code needs; a layout may add to what the plan found
    work: int  # about how many instructions a thread will have, for all the signatures
    seconds: float  # of CPU time, that lowering took


class Trace(NamedTuple):
    """Which of a call's constants can be passed at run time. Parameters go by position."""

    ranges: Mapping[int, Lifted] = {}
    lifting: Lifting | None = None  # None if nothing is lifted
    kept: Mapping[int, str] = {}  # and why; "" if the kernel tests for its value
    used: frozenset[int] = frozenset()  # the lifted ones that the code depends on
    addressing: frozenset[int] = frozenset()  # and those that an address or a mask depends on
    loop_lengths: tuple[Expression, ...] = ()
    loop_excesses: tuple[Expression, ...] = ()  # STOP - STEP of each persistent loop
    read: frozenset[int] = frozenset()  # lifted ones in a value that the front end needed


class Rejected(Exception):
    """The front end or the compiler failed; the argument is what it said."""


def unsupported_arch(arch: str, offered: Sequence[str] = ()) -> str:
    if arch_number(arch) < arch_number(OLDEST_ARCH):
        return f"cuTile does not support {arch}. It needs {OLDEST_ARCH} or later."
    return f"the installed tileiras does not offer {arch}; {choices(arch, offered)}"
