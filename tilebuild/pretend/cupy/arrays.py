"""`cupy.ndarray`, and NumPy's functions as CuPy has them."""

import operator
from collections.abc import Callable
from functools import wraps
from types import SimpleNamespace
from typing import Any

import numpy as np

from tilebuild.pretend import checks, dlpack
from tilebuild.pretend.cupy.cuda import Device
from tilebuild.pretend.cupy.layouts import laid_out
from tilebuild.pretend.machine import Machine

LARGE = 1 << 16  # elements of an operand
_DYNAMIC = {"nonzero", "flatnonzero", "argwhere", "unique", "bincount", "extract", "compress"}
_METHODS = ("sum", "prod", "mean", "var", "std", "max", "min", "any", "all", "argmax", "argmin")
_METHODS += ("cumsum", "cumprod", "argsort", "take", "repeat", "nonzero", "dot", "round", "clip")  # type: ignore[assignment]

_noise = np.random.default_rng(0)


class _Values:
    """Shared by an array and its views."""

    def __init__(self, array: Any) -> None:
        self.unknown, self.start = False, _plain(array).ctypes.data
        self.is_difference = False  # of made-up values, as a check of a result takes it


def _reading(method: Callable[..., Any]) -> Callable[..., Any]:
    def read(array: "ndarray", *args: Any, **keywords: Any) -> Any:
        return method(np.asarray(array.get()), *args, **keywords)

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
            else _Values(self)
        )
        self._values.unknown |= bool(inherited and inherited.unknown)

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, **keywords: Any) -> Any:
        function = ufunc if method == "__call__" else getattr(ufunc, method)
        return on_gpu(function)(*args, **keywords)

    def __getitem__(self, index: Any) -> Any:
        """An element is an array of no axes, as in CuPy."""
        return on_gpu(operator.getitem)(self, index)

    @property
    def data(self) -> Any:
        """A launch reads this, and its kernel may write the array."""
        self._values.unknown = True
        # A GPU's allocations start at multiples of 512 bytes, and NumPy's at multiples of 16.
        address = _plain(self).ctypes.data + 31 * self._values.start
        return SimpleNamespace(ptr=address * bool(self.size), device=self.device, device_id=0)

    def __dlpack__(self, **options: Any) -> Any:
        return dlpack.on_gpu(_plain(self).__dlpack__(), self.data.ptr)

    def __dlpack_device__(self) -> Any:
        return dlpack.CUDA, 0

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        return {**self.__array_interface__, "data": (self.data.ptr, False), "version": 3}

    def get(self, *args: Any, **keywords: Any) -> Any:
        if not self._values.unknown:
            return _plain(self).copy()
        self.machine.note_read()
        return checks.made_up(_plain(self).copy())

    def astype(self, dtype: Any, *args: Any, **keywords: Any) -> Any:
        if self._values.unknown and self.size > LARGE and self.flags.c_contiguous:
            is_same = self.dtype == dtype and keywords.get("copy") is False
            return self if is_same else unknown(self.shape, dtype)
        return super().astype(dtype, *args, **keywords)

    def set(self, values: Any, stream: Any = None) -> None:
        self[...] = values

    tolist, item = _reading(np.ndarray.tolist), _reading(np.ndarray.item)
    __bool__, __int__, __float__ = _reading(bool), _reading(int), _reading(float)
    __repr__, __str__, __format__ = _reading(repr), _reading(str), _reading(format)


def on_gpu(function: Callable[..., Any]) -> Callable[..., Any]:
    """NumPy's function, giving pretend arrays. Large matrix products are skipped."""
    name = getattr(function, "__name__", "")

    @wraps(function)
    def call(*args: Any, **keywords: Any) -> Any:
        arrays, plain = _arrays_in([*args, *keywords.values()]), [*map(_plain, args)]
        if isinstance(function, np.ufunc) and any(type(a) is np.ndarray and a.ndim for a in args):
            raise TypeError(f"{name} on the pretend GPU, as on a real one, takes no NumPy array")
        unknown = not name.endswith("_like") and any(array._values.unknown for array in arrays)
        if any(array._values.unknown for array in _deciding_shape(name, args)):
            ndarray.machine.note_read(is_shape=True)
        is_large = any(array.size > LARGE and array.ndim > 1 for array in arrays)
        skips = name in ("matmul", "dot") and is_large and min(map(np.ndim, plain[:2])) > 1
        if skips:
            plain[:2] = plain[0][..., :0], plain[1][..., :0, :]
        keywords = {key: _plain(value) for key, value in keywords.items()}
        result = function(*plain, **keywords)
        if unknown and checks.is_check(name, any(a._values.is_difference for a in arrays)):
            result = checks.passed(name, result)

        def wrapped(item: Any) -> Any:
            if type(item) in (tuple, list):
                return type(item)(map(wrapped, item))
            if not isinstance(item, np.ndarray | np.generic):
                return item
            shared = (a._values for a in arrays if np.may_share_memory(item, _plain(a)))
            values = next(shared, None)
            item = item if values else laid_out(name, np.asarray(item), plain, keywords)
            array = np.asarray(varied(item) if skips else item).view(ndarray)
            array._values = values or array._values
            array._values.unknown |= unknown or skips
            array._values.is_difference |= unknown and name == "subtract"
            return array

        return wrapped(result)

    return call


def unknown(shape: Any, dtype: Any) -> ndarray:
    """A large array whose values were not made. It takes no memory until it is written."""
    array = np.zeros(shape, dtype).view(ndarray)
    array._values.unknown = True
    return array


def varied(array: Any) -> Any:
    """Fills a small array of floats with seeded values, for work that was not done."""
    if array.dtype.kind == "f" and array.size <= LARGE:
        array[...] = _noise.exponential(size=array.shape)
    return array


def _deciding_shape(name: str, args: Any) -> list[ndarray]:
    if name == "getitem":
        return [array for array in _arrays_in(args[1:]) if array.dtype == bool]
    is_dynamic = name in _DYNAMIC or name == "where" and len(args) == 1
    return _arrays_in(args[:1] if is_dynamic else args[1:2] if name == "repeat" else ())


def _arrays_in(things: Any) -> list[ndarray]:
    nested = (_arrays_in(x) if type(x) in (tuple, list) else [x] for x in things)
    return [array for found in nested for array in found if isinstance(array, ndarray)]


def _plain(thing: Any) -> Any:
    if type(thing) in (tuple, list):
        return type(thing)(map(_plain, thing))
    return np.ndarray.view(thing, np.ndarray) if isinstance(thing, ndarray) else thing


for _name in _METHODS:
    setattr(ndarray, _name, on_gpu(getattr(np.ndarray, _name)))
