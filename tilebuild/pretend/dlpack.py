"""A pretend array is in host memory, so only its DLPack capsule says that it is on the GPU."""

import ctypes
from typing import Any

CPU, CUDA = 1, 2

_pointer = ctypes.PYFUNCTYPE(ctypes.c_size_t, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def marked(capsule: Any, device_type: int) -> Any:
    _device_type(capsule).value = device_type
    return capsule


def is_on_gpu(thing: Any) -> bool:
    is_capsule = type(thing).__name__ == "PyCapsule" and '"dltensor"' in repr(thing)
    return is_capsule and _device_type(thing).value == CUDA


def _device_type(capsule: Any) -> ctypes.c_int32:
    start = _pointer(capsule, b"dltensor")
    return ctypes.c_int32.from_address(start + ctypes.sizeof(ctypes.c_void_p))
