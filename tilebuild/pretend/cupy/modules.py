"""The contents of `cupy` and its submodules."""

import importlib
from collections.abc import Callable
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from tilebuild.pretend import dlpack
from tilebuild.pretend.cupy import cuda
from tilebuild.pretend.cupy.arrays import LARGE, ndarray, on_gpu, unknown, varied
from tilebuild.pretend.machine import Machine

_SUBMODULES = ("cuda", "runtime", "device", "stream", "random", "linalg", "fft", "testing")
_COMPILED = ("RawKernel", "RawModule", "ElementwiseKernel", "ReductionKernel")


def fill(module: ModuleType, machine: Machine) -> None:
    ndarray.machine = machine
    name, part = module.__name__, module.__name__.partition(".")[2]

    like: Any = np if name.partition(".")[0] == "cupy" else None
    for step in name.split(".")[1:]:
        like = getattr(like, step, None)

    def refusal(what: str) -> Callable[..., Any]:
        return lambda *args, **keywords: machine.refuse(f"{name}.{what}")

    def attribute(key: str) -> Any:
        if key in _SUBMODULES and key != part:
            return importlib.import_module(f"{name}.{key}")
        if key.startswith("_"):
            raise AttributeError(key)
        if key in _COMPILED:  # it may be made, but not called
            return lambda *args, **keywords: refusal(key)
        found = getattr(like, key, refusal(key))
        if isinstance(found, ModuleType):
            return importlib.import_module(f"{name}.{key}")
        if not callable(found):
            return (
                found if isinstance(found, int | float | None) else machine.refuse(f"{name}.{key}")
            )
        if isinstance(found, type) and key != "RandomState":
            return found
        return {"testing": _on_host, "random": _random}.get(part, on_gpu)(found)

    vars(module).update(_OWN.get(name, {}), __getattr__=attribute)


def _host(array: Any, *args: Any, **keywords: Any) -> Any:
    return array.get() if isinstance(array, ndarray) else np.asarray(array)


def _on_host(function: Callable[..., Any]) -> Callable[..., Any]:
    def call(*args: Any, **keywords: Any) -> Any:
        return function(*(a.get() if isinstance(a, ndarray) else a for a in args), **keywords)

    return call


def _random(function: Callable[..., Any]) -> Callable[..., Any]:
    """CuPy's random functions all take a dtype, and so do its generators' methods."""

    def call(*args: Any, dtype: Any = None, **keywords: Any) -> Any:
        size = keywords.get("size", args[0] if args else None)
        is_plain = getattr(function, "__name__", "") in ("standard_normal", "random")
        if is_plain and size is not None and np.prod(size) > LARGE:
            return unknown(size, dtype or "float64")
        result = on_gpu(function)(*args, **keywords)
        if isinstance(result, np.random.Generator | np.random.RandomState):
            return _Generator(result)
        return result if dtype is None else on_gpu(np.asarray)(result, dtype)

    return call


class _Generator:
    def __init__(self, generator: Any) -> None:
        self._generator = generator

    def __getattr__(self, name: str) -> Callable[..., Any]:
        return _random(getattr(self._generator, name))


def _asarray(values: Any, dtype: Any = None, order: Any = None, **keywords: Any) -> Any:
    """What comes from the host is copied, and so is compact and aligned."""
    if not isinstance(values, ndarray) and hasattr(values, "__cuda_array_interface__"):
        values = _from_dlpack(values)
    if isinstance(values, ndarray):
        return on_gpu(np.asarray)(values, dtype, order=order or "K")
    order = order or ("F" if isinstance(values, np.ndarray) and np.isfortran(values) else "C")
    return on_gpu(np.array)(values, dtype, order=order)


def _array(
    values: Any, dtype: Any = None, copy: bool = True, order: Any = None, **keywords: Any
) -> Any:
    array = _asarray(values, dtype, order)
    return on_gpu(np.array)(array, copy=copy or None, **keywords)


def _from_dlpack(source: Any, **options: Any) -> Any:
    capsule = dlpack.on_host(source.__dlpack__())
    on_host = SimpleNamespace(
        __dlpack__=lambda **_: capsule, __dlpack_device__=lambda: (dlpack.CPU, 0)
    )
    array = np.from_dlpack(on_host).view(ndarray)
    array._values.unknown = True
    return array


_OWN: dict[str, dict[str, Any]] = {
    "cupy": {
        "__version__": "14.0.0",
        "ndarray": ndarray,
        "asarray": _asarray,
        "array": _array,
        "from_dlpack": _from_dlpack,
        "fuse": lambda function=None, **_: function or (lambda given: given),
        "asnumpy": _host,
        "empty": lambda *args, **keywords: varied(on_gpu(np.zeros)(*args, **keywords)),
        "empty_like": lambda *args, **keywords: varied(on_gpu(np.zeros_like)(*args, **keywords)),
        "is_available": lambda: True,
        "get_default_memory_pool": lambda: cuda.MEMORY_POOL,
    },
    **dict.fromkeys(("cupy.cuda", "cupy.cuda.device", "cupy.cuda.stream"), cuda.NAMES),
    "cupy.cuda.runtime": cuda.RUNTIME,
}
