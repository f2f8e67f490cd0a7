"""Reads the table of contents of a fatbin."""

import struct

_HEADER = struct.Struct("<IHHQ")  # magic, version, header size, size of the entries
_ENTRY = struct.Struct("<HHIQ12xI")  # kind, version, header size, payload size, SM number
_MAGIC, _CUBIN = 0xBA55ED50, 2


def archs_in(fatbin: bytes) -> set[str]:
    """The archs that `fatbin` has a cubin for; none if it is not a whole fatbin."""
    archs = set()
    try:
        magic, _, at, size = _HEADER.unpack_from(fatbin)
        if magic != _MAGIC or at + size != len(fatbin):
            return set()
        while at < len(fatbin):
            kind, _, header, payload, number = _ENTRY.unpack_from(fatbin, at)
            if kind == _CUBIN:
                archs.add(f"sm_{number}")
            at += max(header + payload, _ENTRY.size)
    except struct.error:
        return set()
    return archs if at == len(fatbin) else set()
