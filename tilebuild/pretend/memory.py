"""GPU memory for code with no framework. It costs nothing until it is written."""

import ctypes
import mmap
from typing import Any

from tilebuild.pretend.machine import Machine

NO_RESERVE = 0x4000  # MAP_NORESERVE
_MOST_COPIED = 1 << 22  # bytes; as with tensors, larger work is skipped

_allocations: dict[int, mmap.mmap] = {}


def lazy(size: int) -> mmap.mmap:
    return mmap.mmap(-1, max(size, 1), mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | NO_RESERVE)


def allocate(size: int) -> int:
    memory = lazy(size)
    _allocations[address := ctypes.addressof(ctypes.c_char.from_buffer(memory))] = memory
    return address


def free(address: Any) -> None:
    _allocations.pop(int(address), None)


def copy(machine: Machine, target: Any, source: Any, size: int) -> None:
    """A kernel may have written the GPU's memory, so what comes from there is noted."""
    target, source = _address(target), _address(source)
    if is_ours(source) and not is_ours(target):
        machine.note_read()
    # Any other address may be a pretend tensor's, which has no memory behind it.
    if size <= _MOST_COPIED and all(is_ours(x) or _is_mapped(x) for x in (target, source)):
        ctypes.memmove(target, source, size)


def _address(thing: Any) -> int:
    if hasattr(thing, "__array_interface__"):
        return int(thing.__array_interface__["data"][0])
    if isinstance(thing, bytes):
        return ctypes.cast(ctypes.c_char_p(thing), ctypes.c_void_p).value or 0
    if isinstance(thing, bytearray | memoryview):
        return ctypes.addressof(ctypes.c_char.from_buffer(thing))
    return ctypes.addressof(thing) if isinstance(thing, ctypes.Array) else int(thing)


def is_ours(address: int) -> bool:
    return any(0 <= address - start < len(memory) for start, memory in [*_allocations.items()])


def _is_mapped(address: int) -> bool:
    page = ctypes.c_void_p(address - address % mmap.PAGESIZE)
    return not ctypes.CDLL(None).mincore(page, 1, ctypes.create_string_buffer(1))
