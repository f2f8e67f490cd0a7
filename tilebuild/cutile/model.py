"""What goes into the front end and what comes out. This module does not import cuda-tile."""

from collections.abc import Sequence
from typing import NamedTuple

from tilebuild.bundle.model import Lifted, Param, arch_number
from tilebuild.errors import choices

OLDEST_ARCH = "sm_80"


class Target(NamedTuple):
    arch: str | None  # None for no arch in particular
    bytecode_version: str
    line_info: bool = False


class Signature(NamedTuple):
    symbol: str
    params: tuple[Param, ...]
    jit_padding: bool = False  # undetermined padding stays so, as under the JIT


class Access(NamedTuple):
    """The most that a kernel moves of one array at a time."""

    tile: tuple[int, ...]  # extents, along each axis of the array; all 0 if it moves no tile
    gather: int  # elements, through pointers: gathers, scatters and atomics


class Use(NamedTuple):
    """What a kernel does with one signature."""

    arrays: tuple[Access, ...]
    undetermined: bool  # some load may give elements of no defined value
    atomics: bool  # or other ordered accesses, through which blocks may wait for each other


class Lowered(NamedTuple):
    bytecode: bytes
    digests: dict[str, str]  # by symbol, of the bytecode that the signature gives alone
    uses: dict[str, Use]


class Lifting(NamedTuple):
    """Which of a call's constants can be passed at run time."""

    lifted: dict[str, Lifted]
    kept: dict[str, str]  # and why
    addressing: frozenset[str] = frozenset()  # the lifted ones that addresses or masks depend on
    looping: frozenset[str] = frozenset()  # and those that a loop's bounds depend on
    block_loops: tuple[tuple[str, str], ...] = ()  # the stop and step of each loop from `ct.bid`


class Rejected(Exception):
    """The front end or the compiler failed; the argument is what it said."""


def unsupported_arch(arch: str, offered: Sequence[str] = ()) -> str:
    if arch_number(arch) < arch_number(OLDEST_ARCH):
        return f"cuTile does not support {arch}. It needs {OLDEST_ARCH} or later."
    return f"the installed tileiras does not offer {arch}; {choices(arch, offered)}"
