"""GPU memory for list arguments, which a kernel reads from there."""

from collections import defaultdict, deque
from functools import cache
from typing import Any

from tilebuild.errors import DriverError
from tilebuild.runtime.driver import api, attribute, call


class _Buffer:
    def __init__(self, address: int, event: Any, shelf: "deque[_Buffer]") -> None:
        self.address, self.shelf = address, shelf
        self.event = event  # complete once the last kernel that read the buffer is


_shelves: defaultdict[tuple[int, int], deque[_Buffer]] = defaultdict(deque)  # by context and size
_lent: dict[int, _Buffer] = {}


@cache
def memory_pool(ordinal: int) -> int:
    """0 on a GPU without pools. The default pool would give its memory back at each sync."""
    if not attribute(ordinal, "MEMORY_POOLS_SUPPORTED"):
        return 0
    cuda = api()
    properties = cuda.CUmemPoolProps()
    properties.allocType = cuda.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
    properties.location.type = cuda.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
    properties.location.id = ordinal
    try:
        pool = call("cuMemPoolCreate", properties)
    except DriverError:
        return 0
    threshold = cuda.CUmemPool_attribute.CU_MEMPOOL_ATTR_RELEASE_THRESHOLD
    call("cuMemPoolSetAttribute", pool, threshold, cuda.cuuint64_t(2**64 - 1))
    return int(pool)


def lend(context: int, size: int) -> int:
    """Without a pool, buffers are kept and used again, since freeing one waits for the GPU."""
    size = max(4096, 1 << size.bit_length())
    shelf = _shelves[context, size]
    try:
        buffer = shelf.popleft()
    except IndexError:
        buffer = None
    if buffer and api().cuEventQuery(buffer.event)[0]:  # still in use
        shelf.appendleft(buffer)
        buffer = None
    if buffer is None:
        event = call("cuEventCreate", api().CUevent_flags.CU_EVENT_DISABLE_TIMING)
        buffer = _Buffer(int(call("cuMemAlloc", size)), event, shelf)
    _lent[buffer.address] = buffer
    return buffer.address


def take_back(address: int, stream: int) -> None:
    buffer = _lent.pop(address)
    call("cuEventRecord", buffer.event, stream)
    buffer.shelf.append(buffer)
