"""Streams, events, graphs and their pools. All work is done as soon as it is asked for."""

import itertools
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

from tilebuild.pretend.machine import Machine, StandIn
from tilebuild.pretend.torch import devices
from tilebuild.runtime import _native


def _nothing(*args: Any, **keywords: Any) -> None:
    pass


class Event(StandIn):
    device, cuda_event = None, 0
    __init__ = record = wait = synchronize = _nothing

    def query(self) -> bool:
        return True

    def elapsed_time(self, end: "Event") -> float:
        return 1.0


class Stream(StandIn):
    device_type = 1
    _handles = itertools.count(0x1000, 0x10)

    def __init__(self, device: Any = None, priority: int = 0, **keywords: Any) -> None:
        self.device_index, self.priority = devices.index_of(device), priority
        self.device = devices.gpu(self.device_index)
        self.cuda_stream = keywords["stream_id"] if "stream_id" in keywords else next(self._handles)
        self._earlier: list[Stream | None] = []

    native_handle = stream_id = property(lambda self: self.cuda_stream)
    wait_stream = wait_event = synchronize = _nothing

    def query(self) -> bool:
        return True

    def is_capturing(self) -> bool:
        return self.machine.is_capturing

    def record_event(self, event: Event | None = None) -> Event:
        return event or Event()

    @classmethod
    def priority_range(cls) -> tuple[int, int]:
        return 0, -3

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.cuda_stream

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Stream) and other.cuda_stream == self.cuda_stream

    def __hash__(self) -> int:
        return hash(self.cuda_stream)

    def __enter__(self) -> "Stream":
        self._earlier.append(_current.stream)
        _current.stream = self
        return self

    def __exit__(self, *error: object) -> None:
        _current.stream = self._earlier.pop()


class ExternalStream(Stream):
    def __init__(self, stream_ptr: int, device: Any = None, **keywords: Any) -> None:
        super().__init__(device, stream_id=stream_ptr)


class CUDAGraph(StandIn):
    """What is captured runs once, then and there, so its launches are seen."""

    __init__ = replay = reset = instantiate = register_generator_state = _nothing

    def capture_begin(self, *args: Any, **keywords: Any) -> None:
        self.machine.is_capturing = True

    def capture_end(self) -> None:
        self.machine.is_capturing = False

    def pool(self) -> tuple[int, int]:
        return 0, 1


class MemPool(StandIn):
    id, allocator = (0, 1), None
    __init__ = _nothing

    def use_count(self) -> int:
        return 1

    def snapshot(self, *args: Any, **keywords: Any) -> list[Any]:
        return []


class _CurrentStream(threading.local):
    stream: Stream | None = None


_current = _CurrentStream()


@contextmanager
def _graph(
    cuda_graph: CUDAGraph, pool: Any = None, stream: Stream | None = None, **keywords: Any
) -> Iterator[None]:
    with stream or Stream():
        cuda_graph.capture_begin()
        try:
            yield
        finally:
            cuda_graph.capture_end()


def answers(machine: Machine) -> dict[str, Any]:
    """By their names in `torch.cuda` and `torch.accelerator`."""
    # To our own runtime each rank's card is GPU 0, so it must not read a stream's device.
    for cls in Stream, ExternalStream:
        _native.stream_kinds[cls] = _native.KIND_STREAM_PROTOCOL, None
    return {
        **dict.fromkeys(("stream", "StreamContext"), lambda stream: stream or nullcontext()),
        "current_stream": lambda device=None: _current.stream or ExternalStream(0, device),
        "default_stream": lambda device=None: ExternalStream(0, device),
        "set_stream": lambda stream: setattr(_current, "stream", stream),
        "get_stream_from_external": ExternalStream,
        "is_current_stream_capturing": lambda: machine.is_capturing,
        "graph_pool_handle": lambda: (0, 1),
        "graph": _graph,
        "use_mem_pool": lambda pool, device=None: nullcontext(),
        **{cls.__name__: cls for cls in (Stream, ExternalStream, Event, CUDAGraph, MemPool)},
    }
