"""`torch.cuda` and `torch.accelerator` for the pretend card."""

import sys
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from types import FunctionType
from typing import Any

import torch

from tilebuild.pretend.machine import Machine
from tilebuild.pretend.properties import of_torch
from tilebuild.pretend.torch import devices, streams
from tilebuild.pretend.torch.storage import HOST

_NOTHING = (
    *("init", "synchronize", "empty_cache", "ipc_collect", "_lazy_init", "_sleep"),
    *("manual_seed", "manual_seed_all", "seed", "seed_all", "set_rng_state", "set_rng_state_all"),
    *("reset_peak_memory_stats", "reset_max_memory_allocated", "reset_accumulated_memory_stats"),
    *("set_per_process_memory_fraction", "set_sync_debug_mode", "range_end"),
)
_ZERO = ("initial_seed", "range_push", "range_pop", "range_start", "mark")
_TRUE = ("is_available", "is_initialized", "is_bf16_supported", "is_tf32_supported")
_IN_USE = ("memory_allocated", "max_memory_allocated", "memory_reserved", "max_memory_reserved")
_MODULES = ("cuda", "cuda.memory", "cuda.random", "cuda.graphs", "cuda.streams", "cuda.nvtx")
_MODULES += ("accelerator", "accelerator.memory")  # type: ignore[assignment]


def _constant(value: Any) -> Callable[..., Any]:
    return lambda *args, **keywords: value


def _own(answer: Any) -> Any:
    """torch.compile's tables refuse one function under two names."""
    if not isinstance(answer, FunctionType):
        return answer
    return lambda *args, **keywords: answer(*args, **keywords)


class _Generators(type(torch.Generator)):  # type: ignore[misc]
    def __instancecheck__(cls, thing: Any) -> bool:
        return isinstance(thing, torch._C.Generator)


class Generator(torch.Generator, metaclass=_Generators):  # type: ignore[misc]
    def __new__(cls, device: Any = "cpu") -> Any:
        return super().__new__(cls)

    def __init__(self, device: Any = "cpu") -> None:
        self._place, self._offset = devices.place_named(device), 0

    @property
    def device(self) -> Any:
        return torch.device("cpu") if self._place in (None, HOST) else devices.gpu(self._place)

    def get_offset(self) -> int:
        return self._offset

    def set_offset(self, offset: int) -> "Generator":
        self._offset = offset
        return self


def install(machine: Machine) -> None:
    def memory(device: Any = None) -> tuple[int, int]:
        return machine.memory(), machine.memory()

    def in_use(device: Any = None) -> int:
        machine.note_read()  # no allocator counts it
        return 1 << 21

    def state(device: Any = None) -> Any:
        return torch.zeros(16, dtype=torch.uint8, device="cpu")

    answers = {
        **dict.fromkeys(_NOTHING, _constant(None)),
        **dict.fromkeys(_ZERO, _constant(0)),
        **dict.fromkeys(_TRUE, _constant(True)),
        **dict.fromkeys(_IN_USE, in_use),
        **dict.fromkeys(("device", "device_of", "device_index"), devices.Using),
        **dict.fromkeys(("set_device", "set_device_index"), devices.set_device),
        **dict.fromkeys(("current_device", "current_device_index"), lambda: devices.current.index),
        **dict.fromkeys(("mem_get_info", "get_memory_info"), memory),
        **streams.answers(machine),
        "device_count": devices.count,
        "current_accelerator": _constant(torch.device("cuda")),
        "current_blas_handle": _constant(1),
        "get_device_properties": lambda device=None: of_torch(machine, devices.index_of(device)),
        "get_device_name": lambda device=None: machine.name(),
        "get_arch_list": lambda: [machine.card.arch],
        "memory_stats": lambda device=None: defaultdict(int),
        "get_rng_state": state,
        "get_rng_state_all": lambda: [state()],
        "default_generators": tuple(Generator("cuda") for _ in range(8)),
    }
    for name in _MODULES:
        space = getattr(sys.modules.get(f"torch.{name}"), "__dict__", {})
        space.update({key: _own(answers[key]) for key in answers.keys() & space.keys()})
    torch.cuda.get_device_capability = lambda device=None: machine.card.capability
    torch.Stream, torch.Event, torch.Generator = streams.Stream, streams.Event, Generator
    torch.backends.cuda.is_built, torch.backends.cudnn.m.is_available = (
        _constant(True),
        _constant(True),
    )
    torch.backends.cudnn.m.is_acceptable = _constant(False)  # for any one tensor
    torch.backends.cudnn.m.version = _constant(91000)
    torch.version.cuda = torch.version.cuda or "13.0"
    _install_native(machine)


def _install_native(machine: Machine) -> None:
    """What remains would end in the driver, or in a name that a CPU build lacks."""

    def refuse(name: str, *args: Any, **keywords: Any) -> None:
        machine.refuse(f"torch's {name}")

    def missing(name: str) -> Any:
        if name.startswith("_cuda_") and sys._getframe(1).f_globals["__name__"].startswith(
            "torch.cuda"
        ):
            return partial(refuse, name)
        raise AttributeError(f"module 'torch._C' has no attribute {name!r}")

    native = vars(torch._C)
    native.update(
        {
            name: partial(refuse, name)
            for name in native
            if name.startswith(("_cuda_", "_accelerator_"))
        }
    )
    native |= {
        "__getattr__": missing,
        "_get_accelerator": _constant(torch.device("cuda")),
        "_accelerator_getAccelerator": _constant(torch.device("cuda")),
        "_cuda_getDeviceCount": devices.count,
        "_cuda_getDevice": lambda: devices.current.index,
        "_cuda_isInBadFork": _constant(False),
        "_cuda_getCurrentRawStream": lambda index: torch.cuda.current_stream().cuda_stream,
        # `torch.compiler.reset` imports these two wherever torch says that it has CUDA.
        "_cuda_CUDAAllocator_AllocatorState": object,
        "_set_cached_tensors_enabled": _constant(None),
    }
