"""A pretend array is in host memory, so only its DLPack capsule says that it is on the GPU."""

import ctypes
from functools import cache
from typing import Any

from tilebuild.pretend import memory

CPU, CUDA = 1, 2

_pointer = ctypes.PYFUNCTYPE(ctypes.c_size_t, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
_hosts: dict[int, int] = {}  # where the memory really is, by the address that was given out


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_uint64),
        ("device_type", ctypes.c_int32),
        ("rest", ctypes.c_char * 28),
        ("byte_offset", ctypes.c_uint64),
    )


def on_gpu(capsule: Any, address: int) -> Any:
    """The capsule of a host array, changed to say that the array is at this address on the GPU."""
    tensor = _tensor_in(capsule)
    _hosts[address] = tensor.data + tensor.byte_offset
    tensor.data, tensor.device_type, tensor.byte_offset = address, CUDA, 0
    return capsule


def on_host(capsule: Any) -> Any:
    """The other way round. An address that some library computed gets memory of no meaning."""
    tensor = _tensor_in(capsule)
    if tensor.device_type == CUDA:
        address = tensor.data + tensor.byte_offset
        known = address if memory.is_ours(address) else _hosts.get(address)
        tensor.data = _scratch() + address % 512 if known is None else known
        tensor.device_type, tensor.byte_offset = CPU, 0
    return capsule


def is_on_gpu(thing: Any) -> bool:
    is_capsule = type(thing).__name__ == "PyCapsule" and '"dltensor"' in repr(thing)
    return is_capsule and _tensor_in(thing).device_type == CUDA


def _tensor_in(capsule: Any) -> _Tensor:
    return _Tensor.from_address(_pointer(capsule, b"dltensor"))


@cache
def _scratch() -> int:
    return memory.allocate(1 << 38)
