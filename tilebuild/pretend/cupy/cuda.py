"""`cupy.cuda`: the device, streams and events."""

import itertools
import threading
from types import SimpleNamespace
from typing import Any

from tilebuild.pretend import properties
from tilebuild.pretend.cards import DRIVER_VERSION
from tilebuild.pretend.machine import StandIn


def _nothing(*args: Any, **keywords: Any) -> None:
    pass


class Device(StandIn):
    id = 0

    __init__ = use = synchronize = __exit__ = _nothing

    def __enter__(self) -> "Device":
        return self

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Device)

    def __int__(self) -> int:
        return 0

    @property
    def compute_capability(self) -> str:
        return self.machine.card.arch.removeprefix("sm_")

    @property
    def mem_info(self) -> tuple[int, int]:
        return self.machine.memory(), self.machine.memory()

    @property
    def attributes(self) -> properties.Properties:
        return properties.attributes(self.machine)


class Event(StandIn):
    done = True
    __init__ = record = synchronize = _nothing


class Stream(StandIn):
    null: "Stream"
    ptds: "Stream"
    done, device_id = True, 0
    _handles = itertools.count(0x1008, 0x10)

    def __init__(self, *args: Any, **keywords: Any) -> None:
        self.ptr = next(self._handles)

    synchronize = wait_event = _nothing

    def record(self, event: Event | None = None) -> Event:
        return event or Event()

    def is_capturing(self) -> bool:
        return self.machine.is_capturing

    def begin_capture(self, mode: Any = None) -> None:
        self.machine.is_capturing = True

    def end_capture(self) -> Any:
        self.machine.is_capturing = False
        return SimpleNamespace(launch=_nothing, upload=_nothing)

    def use(self) -> "Stream":
        _current.streams = (*_current.streams[:-1], self)
        return self

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.ptr

    def __enter__(self) -> "Stream":
        _current.streams += (self,)
        return self

    def __exit__(self, *error: object) -> None:
        _current.streams = _current.streams[:-1]


Stream.null, Stream.ptds = Stream(), Stream()
Stream.null.ptr, Stream.ptds.ptr = 0, 2


class _Current(threading.local):
    streams: tuple[Stream, ...] = (Stream.null,)


_current = _Current()


RUNTIME = {
    "deviceSynchronize": _nothing,
    "setDevice": _nothing,
    "getDevice": lambda: 0,
    "getDeviceCount": lambda: 1,
    "getDeviceProperties": lambda device=0: properties.of_runtime(Device.machine),
    "memGetInfo": lambda: Device().mem_info,
    "runtimeGetVersion": lambda: DRIVER_VERSION,
    "driverGetVersion": lambda: DRIVER_VERSION,
}
NAMES = {
    "Device": Device,
    "Event": Event,
    "Stream": Stream,
    "ExternalStream": Stream,
    "get_current_stream": lambda device_id=-1: _current.streams[-1],
    "get_elapsed_time": lambda start, end: 1.0,
    "get_device_id": lambda: 0,
    "is_available": lambda: True,
}
MEMORY_POOL = SimpleNamespace(free_all_blocks=_nothing, used_bytes=int, total_bytes=int)
