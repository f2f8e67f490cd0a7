"""Stands in for the CUDA driver under tilebuild's own runtime, so that its real dispatch runs."""

import ctypes
from collections.abc import Callable
from functools import cache
from typing import Any

from tilebuild.pretend import properties
from tilebuild.pretend.cards import DRIVER_VERSION
from tilebuild.pretend.machine import Machine, StandIn, cards_for_ranks
from tilebuild.runtime import driver

CONTEXT, _MEMORY_ON_DEVICE = 0x100, 2


def install(machine: Machine) -> None:
    api = _Api(machine)
    driver.api = cache(lambda: api)


def _put(address: int, value: int, kind: Any = ctypes.c_uint64) -> None:
    kind.from_address(address).value = value


def _pointer_attributes(count: int, which: int, outputs: int, address: int) -> None:
    """The extension asks for the memory's type, whether it is managed, and its device."""
    answers = _MEMORY_ON_DEVICE, 0, 0
    for output, answer in zip((ctypes.c_size_t * 3).from_address(outputs), answers, strict=True):
        _put(output, answer, ctypes.c_int)


# What the C extension calls, by address. The rest, launches among them, do nothing.
_NATIVE: dict[str, Callable[..., None]] = {
    "cuCtxGetCurrent": lambda out, *_: _put(out, CONTEXT),
    "cuCtxGetDevice": lambda out, *_: _put(out, 0, ctypes.c_int),
    "cuCtxGetId": lambda context, out, *_: _put(out, 1),
    "cuStreamGetCtx": lambda stream, out, *_: _put(out, CONTEXT),
    "cuStreamIsCapturing": lambda _, out, *__: _put(
        out, StandIn.machine.is_capturing, ctypes.c_int
    ),
    "cuPointerGetAttributes": _pointer_attributes,
}
_FUNCTION = ctypes.PYFUNCTYPE(ctypes.c_int, *[ctypes.c_size_t] * 4)


class _Names:
    """An enum of cuda-bindings, whose members stand for their own names."""

    def __getattr__(self, name: str) -> str:
        return name


class _Api:
    """As `cuda.bindings.driver`: each function gives a status, and then its result."""

    CUdevice_attribute = CUevent_flags = _Names()

    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._functions: list[Any] = []  # keeps them alive

    def __getattr__(self, name: str) -> Callable[..., tuple[int, int]]:
        """Any handle, count or time is 1."""
        result = {
            "cuDriverGetVersion": DRIVER_VERSION,
            "cuStreamIsCapturing": self._machine.is_capturing,
        }.get(name, 1)
        return lambda *_: (0, result)

    def cuDeviceGet(self, ordinal: int) -> tuple[int, int]:
        return 101 if ordinal >= cards_for_ranks() else 0, 0  # CUDA_ERROR_INVALID_DEVICE

    def cuDeviceGetAttribute(self, name: str, device: int) -> tuple[int, int]:
        known = properties.attributes(self._machine)
        wanted = name.removeprefix("CU_DEVICE_ATTRIBUTE_").replace("_", "")
        return 0, next((known[key] for key in known if key.upper() == wanted), 0)

    def cuDeviceGetName(self, *_: object) -> tuple[int, bytes]:
        return 0, self._machine.name().encode()

    def cuDeviceTotalMem(self, device: int) -> tuple[int, int]:
        return 0, self._machine.memory()

    def cuIpcGetMemHandle(self, address: int) -> tuple[int]:
        return (801,)  # CUDA_ERROR_NOT_SUPPORTED

    def cuGetProcAddress(self, name: bytes, *_: object) -> tuple[int, int | None]:
        action: Callable[..., object] = _NATIVE.get(name.decode(), lambda *_: None)
        self._functions.append(function := _FUNCTION(lambda *words: (action(*words), 0)[1]))
        return 0, ctypes.cast(function, ctypes.c_void_p).value
