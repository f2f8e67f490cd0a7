"""The contents of `cupy` and its submodules."""

import importlib
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from tilebuild.pretend.cupy import cuda
from tilebuild.pretend.cupy.arrays import ndarray, on_gpu
from tilebuild.pretend.machine import Machine

_SUBMODULES = ("cuda", "runtime", "device", "stream", "random", "linalg", "fft", "testing")
_COMPILED = ("RawKernel", "RawModule", "ElementwiseKernel", "ReductionKernel")


def fill(module: ModuleType, machine: Machine) -> None:
    ndarray.machine = cuda.Device.machine = machine
    name, part = module.__name__, module.__name__.partition(".")[2]

    like = np if name == "cupy" else getattr(np, part, None) if name.startswith("cupy.") else None

    def refusal(what: str) -> Callable[..., Any]:
        return lambda *args, **keywords: machine.refuse(f"{name}.{what}")

    def attribute(key: str) -> Any:
        if key in _SUBMODULES:
            return importlib.import_module(f"{name}.{key}")
        if key.startswith("_"):
            raise AttributeError(key)
        if key in _COMPILED:  # it may be made, but not called
            return lambda *args, **keywords: refusal(key)
        found = getattr(like, key, refusal(key))
        if not callable(found) or isinstance(found, type):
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
        result = on_gpu(function)(*args, **keywords)
        if isinstance(result, np.random.Generator):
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
    copy = None if isinstance(values, ndarray) else True
    return on_gpu(np.array)(values, dtype, order=order or "K", copy=copy)


_OWN: dict[str, dict[str, Any]] = {
    "cupy": {
        "__version__": "14.0.0",
        "ndarray": ndarray,
        "asarray": _asarray,
        "asnumpy": _host,
        "empty": on_gpu(np.zeros),
        "empty_like": on_gpu(np.zeros_like),
        "is_available": lambda: True,
        "get_default_memory_pool": lambda: cuda.MEMORY_POOL,
    },
    **dict.fromkeys(("cupy.cuda", "cupy.cuda.device", "cupy.cuda.stream"), cuda.NAMES),
    "cupy.cuda.runtime": cuda.RUNTIME,
}
