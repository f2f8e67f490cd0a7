"""`torch.cuda` and `torch.accelerator` for the pretend card."""

import itertools
import sys
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from types import FunctionType
from typing import Any

import torch

from tilebuild.pretend.machine import Machine
from tilebuild.pretend.properties import of_torch
from tilebuild.pretend.torch.functions import GPU, is_gpu

_NOTHING = (
    *("init", "set_device", "set_device_index", "synchronize", "empty_cache", "ipc_collect"),
    *("manual_seed", "manual_seed_all", "seed", "seed_all", "set_rng_state", "set_rng_state_all"),
    *("reset_peak_memory_stats", "reset_max_memory_allocated", "reset_accumulated_memory_stats"),
    *("set_per_process_memory_fraction", "graph_pool_handle", "_lazy_init", "_sleep"),
)
_ZERO = (
    *("current_device", "current_device_index", "initial_seed", "memory_allocated"),
    *("max_memory_allocated", "memory_reserved", "max_memory_reserved"),
)
_TRUE = ("is_available", "is_initialized", "is_bf16_supported", "is_tf32_supported")


def _constant(value: Any) -> Callable[..., Any]:
    return lambda *args, **keywords: value


def _own(answer: Any) -> Any:
    """torch.compile's tables refuse one function under two names."""
    if not isinstance(answer, FunctionType):
        return answer
    return lambda *args, **keywords: answer(*args, **keywords)


class Event:
    def __init__(self, *args: Any, **keywords: Any) -> None:
        pass

    record = wait = synchronize = _constant(None)
    query, elapsed_time = _constant(True), _constant(1.0)


class Stream:
    device, device_index, priority = GPU, 0, 0
    _handles = itertools.count(0x1000, 0x10)

    def __init__(self, *args: Any, **keywords: Any) -> None:
        self.cuda_stream = self.stream_id = next(self._handles)
        self._earlier: list[Stream] = []

    wait_stream = wait_event = synchronize = _constant(None)
    query = _constant(True)

    def record_event(self, event: Event | None = None) -> Event:
        return event or Event()

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.cuda_stream

    def __enter__(self) -> "Stream":
        self._earlier.append(_current.stream)
        _current.stream = self
        return self

    def __exit__(self, *error: object) -> None:
        _current.stream = self._earlier.pop()


class CUDAGraph(Event):
    """What is captured runs once, then and there, so its launches are seen."""

    capture_begin = capture_end = replay = reset = pool = _constant(None)


class DeviceContext(nullcontext[None]):
    def __init__(self, device: Any = None) -> None:
        super().__init__()


class Generator(torch.Generator):  # type: ignore[misc]
    def __new__(cls, device: Any = "cpu") -> Any:
        return super().__new__(cls)

    def __init__(self, device: Any = "cpu") -> None:
        self._device = GPU if is_gpu(device) else torch.device(device)

    device = property(lambda self: self._device)


_DEFAULT = Stream()
_DEFAULT.cuda_stream = _DEFAULT.stream_id = 0


class _Current(threading.local):
    stream = _DEFAULT


_current = _Current()


@contextmanager
def _on_stream(stream: Stream | None = None, *args: Any, **keywords: Any) -> Iterator[None]:
    with stream if isinstance(stream, Stream) else nullcontext():
        yield


def install(machine: Machine) -> None:
    def properties(device: Any = None) -> Any:
        is_gpu(device or 0)
        return of_torch(machine)

    answers = {
        **dict.fromkeys(_NOTHING, _constant(None)),
        **dict.fromkeys(_ZERO, _constant(0)),
        **dict.fromkeys(_TRUE, _constant(True)),
        **dict.fromkeys(("stream", "StreamContext", "graph"), _on_stream),
        **dict.fromkeys(("device", "device_of", "device_index"), DeviceContext),
        "device_count": _constant(1),
        "current_accelerator": _constant(torch.device("cuda")),
        "is_current_stream_capturing": _constant(False),
        "get_device_properties": properties,
        "get_device_name": lambda device=None: machine.name(),
        "get_arch_list": lambda: [machine.card.arch],
        "mem_get_info": lambda device=None: (machine.memory(),) * 2,
        "memory_stats": lambda device=None: defaultdict(int),
        "get_rng_state": lambda device=None: torch.get_rng_state(),
        "get_rng_state_all": lambda: [torch.get_rng_state()],
        "current_stream": lambda device=None: _current.stream,
        "default_stream": _constant(_DEFAULT),
        "set_stream": lambda stream: setattr(_current, "stream", stream),
        "default_generators": (torch.default_generator,),
        "Stream": Stream,
        "ExternalStream": Stream,
        "Event": Event,
        "CUDAGraph": CUDAGraph,
    }
    for name in "cuda", "cuda.memory", "cuda.random", "cuda.graphs", "accelerator":
        space = getattr(sys.modules.get(f"torch.{name}"), "__dict__", {})
        space.update({key: _own(answers[key]) for key in answers.keys() & space.keys()})
    torch.cuda.get_device_capability = lambda device=None: machine.card.capability
    vars(torch.cuda.nvtx).update({n: _constant(0) for n in ("range_push", "range_pop", "mark")})
    torch.backends.cuda.is_built = _constant(True)
    torch.version.cuda = torch.version.cuda or "13.0"
    torch.Generator = Generator
