"""Values for work that was not done.

They vary, so that greedy decoding goes on and a router spreads. They are seeded, so a run repeats.
They are positive, so that they pass for probabilities and have logarithms.
"""

import random
import zlib
from typing import Any

import torch

from tilebuild.pretend.memory import lazy
from tilebuild.pretend.torch.storage import BLANK, labels

# In elements. The others are quantized weights and attention masks.
_LARGE_FLOATS, _LARGE_OTHERS = 1 << 16, 1 << 22
_LAZY_BYTES = 1 << 17
_STEP = 7919  # between the rows of a stand-in, in its pool

_pools: dict[Any, Any] = {}
_serials = random.Random(0)


def is_large(tensor: Any) -> bool:
    return is_large_as(tensor.dtype, tensor.numel())


def is_large_as(dtype: Any, count: int) -> bool:
    if count <= _LARGE_FLOATS:
        return False
    return _is_float(dtype) or count > _LARGE_OTHERS


def made_up(dtype: Any, shape: Any, strides: Any, size: int) -> Any:
    """A new tensor on a storage of `size` elements. Integers are zeros, which are safe as indices.
    A large one takes no memory."""
    if not _is_float(dtype):
        memory = _zeros(size * dtype.itemsize)
    elif size <= _LARGE_FLOATS:
        memory = _window(dtype, (size,), _serials.getrandbits(32)).clone().untyped_storage()
    else:
        try:
            memory = torch.UntypedStorage(size * dtype.itemsize)  # which FSDP can resize
        except RuntimeError:  # it is larger than this machine's memory
            memory = _zeros(size * dtype.itemsize)
        vars(memory)[BLANK] = _serials.getrandbits(32)
    return torch.empty(0, dtype=dtype, device="cpu").set_(memory, 0, shape, strides)


def readable(tensor: Any) -> Any:
    """The tensor; or if its memory is blank, a stand-in that is the same each time."""
    serial = labels(tensor).get(BLANK)
    if serial is None or not tensor.numel():
        return tensor
    if not _is_float(tensor.dtype):  # a view of floats as integers
        return torch.zeros(tensor.shape, dtype=tensor.dtype, device="cpu")
    found = _window(tensor.dtype, tensor.shape, zlib.crc32(b"%d" % tensor.storage_offset(), serial))
    return found if is_large(tensor) else torch.empty_like(tensor).copy_(found)


def vary(tensor: Any) -> None:
    """For an array that a kernel may have written. Zeros would steer the host all one way."""
    is_small = _is_float(tensor.dtype) and tensor.element_size() > 1 and not is_large(tensor)
    if is_small and BLANK not in labels(tensor) and tensor.is_contiguous() and not tensor.any():
        tensor.data.copy_(_window(tensor.dtype, tensor.shape, _serials.getrandbits(32)))


def _window(dtype: Any, shape: Any, serial: int) -> Any:
    """A view of a shared pool, with rows that overlap."""
    strides = [*(_STEP + 2 * axis for axis in range(len(shape) - 1)), 1][: len(shape)]
    if sum(shape[:-1]) > 256:
        strides[:-1] = range(1, len(shape))
    start = serial % _LARGE_FLOATS
    end = start + 1 + sum(max(n - 1, 0) * step for n, step in zip(shape, strides, strict=True))
    if dtype not in _pools or len(_pools[dtype]) < end:
        noise = torch.empty(1 << max(end.bit_length(), 18), dtype=torch.float32, device="cpu")
        noise.exponential_(generator=torch._C.Generator().manual_seed(0))
        try:
            _pools[dtype] = noise.to(dtype)
        except RuntimeError:  # the CPU cannot convert to every packed dtype
            _pools[dtype] = noise.zero_().view(dtype)
    return _pools[dtype].as_strided(shape, strides, start)


def _zeros(size: int) -> Any:
    if size < _LAZY_BYTES:
        return torch.zeros(size, dtype=torch.uint8, device="cpu").untyped_storage()
    return torch.frombuffer(lazy(size), dtype=torch.uint8).untyped_storage()


def _is_float(dtype: Any) -> bool:
    return bool(dtype.is_floating_point or dtype.is_complex)
