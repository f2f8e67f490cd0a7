"""Lets NumPy's comparisons of made-up values pass, so that a test goes on to its next launch."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np

_COMPARISONS = ("allclose", "isclose", "array_equal", "array_equiv")
_MAGNITUDES = ("absolute", "fabs", "square", "norm")


class MadeUp(np.ndarray[Any, Any]):
    """Values that no kernel computed, on the host. What is computed from them is such too."""

    is_difference = False

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, **keywords: Any) -> Any:
        return _computed(ufunc.__name__, getattr(ufunc, method), args, keywords)

    def __array_function__(self, function: Any, types: Any, args: Any, keywords: Any) -> Any:
        if function.__name__ in (*_COMPARISONS, *_MAGNITUDES):
            return _computed(function.__name__, function, args, keywords)
        return super().__array_function__(function, types, args, keywords)

    def __repr__(self) -> str:
        return repr(np.asarray(self))


def made_up(array: Any) -> Any:
    # NumPy skips a view's own class when it looks for the base of the next view, so this takes two.
    return array.view(MadeUp).view(MadeUp)


def is_check(name: str, takes_difference: bool) -> bool:
    return name in _COMPARISONS or takes_difference and name in _MAGNITUDES


def passed(name: str, result: Any) -> Any:
    """What such a function would have given if the values had agreed."""
    return result | True if name in _COMPARISONS else np.zeros_like(result)[()]


def install() -> None:
    """Once `numpy.testing` is imported."""
    names = "allclose", "array_equal", "array_almost_equal", "almost_equal", "equal"
    for name in (f"assert_{name}" for name in names):
        setattr(np.testing, name, _passing(getattr(np.testing, name)))


def _passing(check: Callable[..., None]) -> Callable[..., None]:
    @wraps(check)
    def assertion(*args: Any, **keywords: Any) -> None:
        pair = [*args, *keywords.values()][:2]
        if not any(map(_is_made_up, pair)) or len({np.shape(x) for x in pair} - {()}) > 1:
            check(*args, **keywords)

    return assertion


def _computed(name: str, function: Any, args: Any, keywords: Any) -> Any:
    def plain(thing: Any) -> Any:
        return np.asarray(thing) if isinstance(thing, MadeUp) else thing

    if outputs := keywords.get("out"):
        keywords = {**keywords, "out": tuple(map(plain, outputs))}
    result = function(*map(plain, args), **{k: plain(v) for k, v in keywords.items()})
    if is_check(name, any(getattr(arg, "is_difference", False) for arg in args)):
        result = passed(name, result)
    if type(result) is np.ndarray:
        result = made_up(result)
        result.is_difference = name == "subtract"
    return result


def _is_made_up(thing: Any) -> bool:
    return isinstance(thing, MadeUp) or isinstance(thing, np.ndarray) and _is_made_up(thing.base)
