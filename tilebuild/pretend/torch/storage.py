"""What is known of a tensor's memory: where it pretends to be, and whether its values are real."""

import ctypes
import mmap
from collections.abc import Iterator
from typing import Any

import torch

from tilebuild.runtime.torch_getters import to_dlpack

ON_GPU, _UNKNOWN = "_tilebuild_on_gpu", "_tilebuild_unknown"
_LAZY_BYTES = 1 << 17
_NO_RESERVE = 0x4000  # MAP_NORESERVE

_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_size_t, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def tensors_in(thing: Any) -> Iterator[Any]:
    if isinstance(thing, torch.Tensor):
        yield thing
    elif isinstance(thing, tuple | list | dict):
        for item in thing.values() if isinstance(thing, dict) else thing:
            yield from tensors_in(item)


def labels(tensor: Any) -> dict[str, Any]:
    """They are kept on the storage, which all views share."""
    with torch._C.DisableTorchFunction():
        return vars(tensor.untyped_storage()) if torch._C._has_storage(tensor) else {}


def is_on_gpu(tensor: Any) -> bool:
    return bool(labels(tensor).get(ON_GPU))


def is_unknown(tensor: Any) -> bool:
    """Whether it should hold the result of work that was not done."""
    return _UNKNOWN in labels(tensor)


def locate(tensor: Any, on_gpu: bool) -> None:
    """Only new memory gets a device."""
    labels(tensor).setdefault(ON_GPU, on_gpu)


def forget_values(tensor: Any) -> None:
    labels(tensor)[_UNKNOWN] = True


def blank_like(meta: Any) -> Any:
    """Zeros, laid out as the meta tensor is. A large one takes no memory until it is written."""
    size = meta.untyped_storage().nbytes()
    if size < _LAZY_BYTES:
        memory = torch.zeros(size, dtype=torch.uint8, device="cpu")
    else:
        flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _NO_RESERVE
        memory = torch.frombuffer(mmap.mmap(-1, size, flags), dtype=torch.uint8)
    layout = meta.storage_offset(), meta.shape, meta.stride()
    return torch.empty(0, dtype=meta.dtype, device="cpu").set_(memory.untyped_storage(), *layout)


def export(tensor: Any) -> Any:
    """For a launch: a DLPack capsule that names the GPU, or None for a tensor on the host."""
    if not is_on_gpu(tensor):
        return None
    forget_values(tensor)  # the kernel may write it
    with torch._C.DisableTorchFunction():
        capsule = to_dlpack(tensor)
    device_type = _capsule_pointer(capsule, b"dltensor") + ctypes.sizeof(ctypes.c_void_p)
    ctypes.c_int32.from_address(device_type).value = 2  # kDLCUDA
    return capsule
