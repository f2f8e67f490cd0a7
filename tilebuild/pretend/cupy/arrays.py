"""`cupy.ndarray`, and NumPy's functions as CuPy has them."""

from collections.abc import Callable
from functools import wraps
from types import SimpleNamespace
from typing import Any

import numpy as np

from tilebuild.pretend.cupy.cuda import Device
from tilebuild.pretend.machine import Machine

_LARGE_PRODUCT = 1 << 16  # elements of an operand


class _Values:
    """Shared by an array and its views."""

    unknown = False


def _reading(method: Callable[..., Any]) -> Callable[..., Any]:
    def read(array: "ndarray", *args: Any, **keywords: Any) -> Any:
        return method(array.get(), *args, **keywords)

    return read


class ndarray(np.ndarray[Any, Any]):
    machine: Machine
    _values: _Values
    device = Device()

    def __array_finalize__(self, source: Any) -> None:
        inherited = getattr(source, "_values", None)
        self._values = (
            inherited
            if inherited and np.may_share_memory(_plain(self), _plain(source))
            else _Values()
        )
        self._values.unknown |= bool(inherited and inherited.unknown)

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, **keywords: Any) -> Any:
        function = ufunc if method == "__call__" else getattr(ufunc, method)
        return on_gpu(function)(*args, **keywords)

    def __getitem__(self, index: Any) -> Any:
        """An element is an array of no axes, as in CuPy."""
        found = super().__getitem__(index)
        return found if isinstance(found, ndarray) else _result(found, self._values.unknown)

    @property
    def data(self) -> Any:
        """A launch reads this, and its kernel may write the array."""
        self._values.unknown = True
        return SimpleNamespace(ptr=self.ctypes.data, device=self.device, device_id=0)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        return {**self.__array_interface__, "data": (self.data.ptr, False), "version": 3}

    def get(self, *args: Any, **keywords: Any) -> Any:
        if self._values.unknown:
            self.machine.note_read()
        return _plain(self).copy()

    def set(self, values: Any, stream: Any = None) -> None:
        self[...] = values

    def dot(self, other: Any, out: Any = None) -> Any:
        return on_gpu(np.dot)(self, other, out=out)

    tolist, item = _reading(np.ndarray.tolist), _reading(np.ndarray.item)
    __bool__, __int__, __float__ = _reading(bool), _reading(int), _reading(float)
    __repr__, __str__, __format__ = _reading(repr), _reading(str), _reading(format)


def on_gpu(function: Callable[..., Any]) -> Callable[..., Any]:
    """NumPy's function, giving pretend arrays. Large matrix products are skipped."""

    @wraps(function)
    def call(*args: Any, **keywords: Any) -> Any:
        arrays = [a for a in (*args, *keywords.values()) if isinstance(a, ndarray)]
        name, plain = getattr(function, "__name__", ""), [*map(_plain, args)]
        unknown = not name.endswith("_like") and any(array._values.unknown for array in arrays)
        is_large = any(array.size > _LARGE_PRODUCT and array.ndim > 1 for array in arrays)
        if name in ("matmul", "dot") and is_large and min(map(np.ndim, plain[:2])) > 1:
            plain[:2], unknown = (plain[0][..., :0], plain[1][..., :0, :]), True
        if isinstance(function, np.ufunc):
            keywords.setdefault("order", "C")  # NumPy would follow the operands, and CuPy does not
        result = function(*plain, **{key: _plain(value) for key, value in keywords.items()})
        return _result(result, unknown, arrays)

    return call


def _plain(thing: Any) -> Any:
    if type(thing) in (tuple, list):
        return type(thing)(map(_plain, thing))
    return np.ndarray.view(thing, np.ndarray) if isinstance(thing, ndarray) else thing


def _result(result: Any, unknown: bool, inputs: Any = ()) -> Any:
    if type(result) in (tuple, list):
        return type(result)(_result(item, unknown, inputs) for item in result)
    if not isinstance(result, np.ndarray | np.generic):
        return result
    array = np.asarray(result).view(ndarray)
    shared = (source._values for source in inputs if np.may_share_memory(result, _plain(source)))
    array._values = next(shared, array._values)
    array._values.unknown |= unknown
    return array
