"""Tells the C extension how to read the objects of a type, when it first meets the type."""

import sys
from enum import Enum
from itertools import count
from typing import Any

from tilebuild.bundle.constants import constant_of, field_names
from tilebuild.bundle.dtypes import DLPACK, foreign_dtype
from tilebuild.runtime import _native as native
from tilebuild.runtime.remembering import remember

Kind = tuple[int, Any]

DTYPE_CODES = {name: code | bits << 8 | lanes << 16 for name, (code, bits, lanes) in DLPACK.items()}

_serials = count()  # never reused, so a key stays true after its cache has started afresh


class _Serials(dict[Any, int]):
    """Numbers the constants of one type."""

    def __missing__(self, value: Any) -> int:
        if constant_of(value) is None:
            raise TypeError(f"a kernel cannot take {value!r} as an argument")
        return remember(self, value, next(_serials))


class _CupyCodes(dict[Any, int]):
    def __missing__(self, dtype: Any) -> int:
        return remember(self, dtype, DTYPE_CODES.get(foreign_dtype(dtype) or "", 0))


def argument_kind(argument: Any) -> Kind | str:
    """The kind, or why there is none."""
    kind = kind_of(argument)
    if not isinstance(kind, str):
        remember(native.argument_kinds, type(argument), kind)
    return kind


def stream_kind(stream: Any) -> Kind:
    kind: Kind
    if _is_a(stream, "torch.cuda", "Stream"):
        kind = native.KIND_STREAM_TORCH, sys.intern("cuda_stream")
    elif _is_a(stream, "cupy.cuda", "Stream") or _is_a(stream, "cupy.cuda", "ExternalStream"):
        kind = native.KIND_STREAM_ATTRIBUTE, sys.intern("ptr")
    elif _is_a(stream, "torch", "Stream") and hasattr(stream, "native_handle"):
        kind = native.KIND_STREAM_TORCH, sys.intern("native_handle")
    elif callable(getattr(stream, "__cuda_stream__", None)):
        kind = native.KIND_STREAM_PROTOCOL, None
    elif hasattr(stream, "__cuda_stream__"):  # a property, in the protocol's first draft
        kind = native.KIND_STREAM_CALL, lambda s: s.__cuda_stream__[1]
    elif type(stream).__module__.startswith("numba") and hasattr(stream, "handle"):
        kind = native.KIND_STREAM_CALL, lambda s: int(getattr(s.handle, "value", s.handle) or 0)
    elif type(stream).__name__ in ("CUstream", "cudaStream_t") or isinstance(stream, int):
        kind = native.KIND_STREAM_CALL, int
    else:
        raise TypeError(
            f"{stream!r} is not a stream. Pass a stream of torch, CuPy or Numba, an object with "
            "__cuda_stream__, or a handle as an int; 0 is the default stream."
        )
    remember(native.stream_kinds, type(stream), kind)
    return kind


def kind_of(argument: Any) -> Kind | str:
    cls = type(argument)
    if isinstance(argument, int):
        return native.KIND_INT, None
    if isinstance(argument, float):
        return native.KIND_FLOAT, None
    if isinstance(argument, Enum | type) or constant_of(argument):
        return native.KIND_SYMBOL, _Serials()
    if isinstance(argument, tuple):
        return (native.KIND_TUPLE, None) if cls is tuple else "must be a plain tuple"
    if isinstance(argument, list):
        return native.KIND_LIST, None
    api = getattr(cls, "__dlpack_c_exchange_api__", None)
    if _is_a(argument, "torch", "Tensor"):
        from tilebuild.runtime.arguments import torch_getters

        if native.exchanges(api):
            return native.KIND_EXCHANGE, torch_getters.exchange_api(argument, api)
        return native.KIND_DLPACK, torch_getters.to_dlpack
    if native.exchanges(api):
        return native.KIND_EXCHANGE, api
    if _is_a(argument, "cupy", "ndarray"):
        return native.KIND_CUPY, _CupyCodes()
    if hasattr(argument, "__dlpack__") and not _is_a(argument, "numpy", "generic"):  # a scalar
        return native.KIND_DLPACK, _Exporter(argument)
    if hasattr(cls, "__cuda_array_interface__") or hasattr(argument, "__cuda_array_interface__"):
        return native.KIND_INTERFACE, None
    if hasattr(cls, "__dataclass_fields__"):
        if not argument.__dataclass_params__.frozen:
            return "is a dataclass that is not frozen"
        return native.KIND_CLASS, (next(_serials), *field_names(cls))
    if cls.__name__ == "MulticastArray":
        return "is a multicast array, which tilebuild does not support"
    return (
        f"is a {cls.__module__}.{cls.__qualname__}, which a kernel cannot take; pass a GPU array, "
        "or a Python int, float or bool"
    )


class _Exporter:
    """Gives a DLPack capsule of an array itself, or None for one that is in host memory."""

    def __init__(self, example: Any) -> None:
        # -1 asks for no synchronisation, as in ct.launch. JAX takes any number for a handle.
        is_jax = type(example).__module__.startswith("jax")
        self._old: dict[str, Any] = {"stream": None if is_jax else -1}
        self._keywords = {**self._old, "max_version": (1, 0), "copy": False}

    def __call__(self, array: Any) -> Any:
        if hasattr(array, "__dlpack_device__") and array.__dlpack_device__()[0] not in (2, 13):
            return None
        try:
            return array.__dlpack__(**self._keywords)
        except TypeError:  # the protocol's first version has no other keyword, and never copies
            capsule = array.__dlpack__(**self._old)
            self._keywords = self._old
            return capsule


def _is_a(thing: object, module: str, name: str) -> bool:
    cls = getattr(sys.modules.get(module), name, None)
    return isinstance(cls, type) and isinstance(thing, cls)
