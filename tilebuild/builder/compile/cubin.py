"""Reads each kernel's registers, shared memory and stack from a cubin."""

import struct
from collections.abc import Iterator

from tilebuild.bundle.model import Resources

_SECTION = struct.Struct("<I20xQQ24x")  # name, offset, size
_SYMBOL = struct.Struct("<IB19x")  # name, type and binding
_GLOBAL_FUNCTION = 0x12
_SIZED, _REGISTERS, _STACK = 4, 0x2F, 0x12  # of .nv.info: a record's format, and two attributes


def resources_in(cubin: bytes) -> dict[str, Resources]:
    (start,) = struct.unpack_from("<Q", cubin, 0x28)
    count, names_index = struct.unpack_from("<HH", cubin, 0x3C)
    headers = list(_SECTION.iter_unpack(cubin[start : start + count * _SECTION.size]))

    def string(at: int) -> str:
        return cubin[at : cubin.index(0, at)].decode()

    sections = {string(headers[names_index][1] + name): (at, size) for name, at, size in headers}

    def section(name: str) -> bytes:
        at, size = sections.get(name, (0, 0))
        return cubin[at : at + size]

    info = dict(_attributes(section(".nv.info")))
    resources = {}
    for index, (name, kind) in enumerate(_SYMBOL.iter_unpack(section(".symtab"))):
        if kind == _GLOBAL_FUNCTION:
            symbol = string(sections[".strtab"][0] + name)
            _, shared = sections.get(f".nv.shared.{symbol}", (0, 0))
            registers, stack = (info.get((what, index), 0) for what in (_REGISTERS, _STACK))
            resources[symbol] = Resources(registers, shared, stack)
    return resources


def _attributes(info: bytes) -> Iterator[tuple[tuple[int, int], int]]:
    """((attribute, symbol index), value)"""
    at = 0
    while at + 4 <= len(info):
        form, attribute, size = struct.unpack_from("<BBH", info, at)
        if form == _SIZED and size == 8:
            symbol, value = struct.unpack_from("<II", info, at + 4)
            yield (attribute, symbol), value
        at += 4 + (size if form == _SIZED else 0)
