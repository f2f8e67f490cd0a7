"""The few things that CuPy and PyTorch spell differently. Neither is imported here."""

import sys
from typing import Any

Array = Any  # a cupy.ndarray or a torch.Tensor


def empty(like: Array, shape: tuple[int, ...]) -> Array:
    if _is_torch(like):
        return like.new_empty(shape)
    with like.device:
        return sys.modules["cupy"].empty(shape, like.dtype)


def packed(array: Array) -> Array:
    """The array, copied unless its last axis is contiguous and the rest is 16-byte aligned."""
    if _is_torch(array):
        address, strides = array.data_ptr(), [s * array.itemsize for s in array.stride()]
    else:
        address, strides = array.data.ptr, array.strides
    if strides[-1] == array.itemsize and all(
        s > 0 and s % 16 == 0 for s in (address, *strides[:-1])
    ):
        return array
    copy = empty(array, array.shape)
    copy[...] = array.detach() if _is_torch(array) else array
    return copy


def device_of(array: Array) -> int:
    return int(array.get_device() if _is_torch(array) else array.device.id)


def stream_of(array: Array) -> Any:
    """The current stream of the array's GPU."""
    if _is_torch(array):
        return sys.modules["torch"].cuda.current_stream(array.device)
    return sys.modules["cupy"].cuda.get_current_stream(array.device.id)


def _is_torch(array: Array) -> bool:
    if hasattr(array, "data_ptr"):
        return True
    if type(array).__module__.startswith("cupy"):
        return False
    raise TypeError(f"expected a CuPy array or a PyTorch tensor, not {type(array).__name__}")
