"""What bytecode is made for, and how the front end refuses. It does not import cuda-tile."""

from collections.abc import Sequence
from typing import NamedTuple

from tilebuild.bundle.model import arch_number
from tilebuild.errors import choices

OLDEST_ARCH = "sm_80"


class Target(NamedTuple):
    arch: str
    bytecode_version: str
    line_info: bool = False


class Rejected(Exception):
    """The front end or the compiler failed; the argument is what it said."""


def unsupported_arch(arch: str, offered: Sequence[str] = ()) -> str:
    if arch_number(arch) < arch_number(OLDEST_ARCH):
        return f"cuTile does not support {arch}. It needs {OLDEST_ARCH} or later."
    return f"the installed tileiras does not offer {arch}; {choices(arch, offered)}"
