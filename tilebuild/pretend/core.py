"""cuda.core's device, streams and buffers. Its own classes call the driver from compiled code."""

import itertools
import sys
from types import SimpleNamespace
from typing import Any, NamedTuple

from tilebuild.pretend import memory, properties
from tilebuild.pretend.machine import Machine, StandIn


def _nothing(*args: Any, **keywords: Any) -> None:
    pass


class ComputeCapability(NamedTuple):
    major: int
    minor: int


class Event(StandIn):
    is_done = True
    sync = close = _nothing

    def __sub__(self, start: "Event") -> float:
        return 1.0


class Stream(StandIn):
    _handles = itertools.count(0x100C, 0x10)

    def __init__(self, handle: int | None = None) -> None:
        self.handle = next(self._handles) if handle is None else handle

    sync = wait = close = _nothing
    device = property(lambda self: Device())

    @staticmethod
    def from_handle(handle: int) -> "Stream":
        return Stream(handle)

    def record(self, event: Event | None = None, options: Any = None) -> Event:
        return event or Event()

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, int(self.handle)


class Buffer(StandIn):
    device_id, is_device_accessible, is_host_accessible = 0, True, False

    def __init__(self, size: int, stream: Any = None) -> None:
        self.handle, self.size = memory.allocate(size), size

    def close(self, stream: Any = None) -> None:
        memory.free(self.handle)


class Device(StandIn):
    device_id = 0
    __init__ = set_current = sync = _nothing
    allocate = Buffer
    memory_resource = SimpleNamespace(allocate=Buffer)
    default_stream = Stream(1)
    name = property(lambda self: self.machine.name())
    arch = property(lambda self: self.machine.card.arch.removeprefix("sm_"))
    compute_capability = property(lambda self: ComputeCapability(*self.machine.card.capability))

    @property
    def properties(self) -> Any:
        return _Attributes()

    def create_stream(self, obj: Any = None, options: Any = None) -> Stream:
        return Stream(obj.__cuda_stream__()[1] if obj else None)

    def create_event(self, options: Any = None) -> Event:
        return Event()


class _Attributes(StandIn):
    def __getattr__(self, name: str) -> Any:
        known, wanted = properties.attributes(self.machine), name.replace("_", "")
        return known[next((key for key in known if key.lower() == wanted), name)]


def install(machine: Machine) -> None:
    space = vars(sys.modules["cuda.core"])
    space.update({cls.__name__: cls for cls in (Device, Stream, Event, Buffer)})
    space["launch"] = lambda *args, **keywords: machine.refuse("cuda.core.launch")
