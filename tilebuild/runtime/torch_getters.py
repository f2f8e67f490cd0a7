"""Finds the functions through which native/torch.c reads a torch tensor."""

import ctypes
import struct
import sys
from typing import Any

from tilebuild.runtime import _native

_GETTERS = ("data_ptr", "device_index", "device_type", "dim", "dtype", "sizes", "strides")
# The getters are stable, but not that they take the C++ handle inside a Python tensor.
_VERSIONS = tuple(f"2.{minor}." for minor in range(11, 15))


def exchange_api(tensor: Any, own: object) -> object:
    """The quickest exchange API for tensors of this one's type. `own` is the one that it offers."""
    torch = sys.modules["torch"]
    # A subclass can answer the getters with Python code.
    plain = type(tensor) in (torch.Tensor, torch.nn.Parameter)
    if not plain or not torch.__version__.startswith(_VERSIONS):
        return own
    try:
        library = ctypes.CDLL(torch._C.__file__)
        getters = [library[f"aoti_torch_get_{name}"] for name in _GETTERS]
    except (OSError, AttributeError):
        return own
    addresses = (ctypes.cast(getter, ctypes.c_void_p).value for getter in getters)
    packed = struct.pack(f"{len(getters)}P", *addresses)
    return _native.torch_exchange(own, tensor, tensor._cdata, packed)
