"""Finds the functions through which native/torch.c reads a torch tensor."""

import ctypes
import struct
import sys
from typing import Any

from tilebuild.runtime import _native

_GETTERS = ("data_ptr", "device_index", "device_type", "dim", "dtype", "sizes", "strides")
# The getters are a stable interface. That they accept the C++ handle inside a Python tensor is not
# promised, so they are used only with these versions.
_VERSIONS = tuple(f"2.{minor}." for minor in range(11, 15))
_MOST_WORDS = 26  # of a c10::TensorImpl, whose size differs between those versions


def exchange_api(tensor: Any, own: object) -> object:
    """The quickest exchange API for tensors of this one's type. `own` is the one that it offers."""
    torch = sys.modules["torch"]
    # A subclass can answer the getters with Python code.
    plain = type(tensor) in (torch.Tensor, torch.nn.Parameter)
    getters = _getters(torch) if plain and torch.__version__.startswith(_VERSIONS) else b""
    if not getters:
        return _native.torch_exchange(own, tensor, 0, b"", 0, 0)
    return _native.torch_exchange(own, tensor, tensor._cdata, getters, *_lazy_keys(torch, tensor))


def to_dlpack(tensor: Any) -> Any:
    """For a torch with no exchange API. Unlike `__dlpack__`, it takes a tensor that needs grad."""
    if tensor.is_neg() or tensor.is_conj():
        raise ValueError(
            "a tensor argument is a lazy view, so its memory does not hold its values; "
            "pass tensor.resolve_neg().resolve_conj()"
        )
    return sys.modules["torch.utils.dlpack"].to_dlpack(tensor)


def _getters(torch: Any) -> bytes:
    try:
        library = ctypes.CDLL(torch._C.__file__)
        getters = [library[f"aoti_torch_get_{name}"] for name in _GETTERS]
    except (OSError, AttributeError):
        return b""
    addresses = (ctypes.cast(getter, ctypes.c_void_p).value for getter in getters)
    return struct.pack(f"{len(getters)}P", *addresses)


def _lazy_keys(torch: Any, tensor: Any) -> tuple[int, int]:
    """Which word of a tensor's C++ object has its dispatch keys, and the keys of lazy views.

    No getter tells, and asking Python would take as long as the rest of a launch's checks.
    """
    try:
        samples = tensor, torch._neg_view(torch.empty(0, device="cpu"))
        keys = [torch._C._dispatch_keys(sample).raw_repr() for sample in samples]
        named = torch._C.DispatchKey
        negative, conjugate = map(torch._C.DispatchKeySet, (named.Negative, named.Conjugate))
    except AttributeError:
        return 0, 0
    for index in range(_MOST_WORDS):  # one at a time, since the keys are an object's last word
        if [ctypes.c_uint64.from_address(s._cdata + 8 * index).value for s in samples] == keys:
            return index, (negative | conjugate).raw_repr()
    return 0, 0
