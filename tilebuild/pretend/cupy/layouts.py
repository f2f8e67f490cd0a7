"""CuPy lays out a new array in row-major order, where NumPy would follow the operands.

The sets here hold the exceptions that were seen on a GPU; see tests/pretend/questions.py.
"""

from typing import Any

import numpy as np

_AS_NUMPY = {"copy", "astype", "array", "asarray", "asfortranarray", "pad", "roll", "nan_to_num"}
_REDUCTIONS = {"reduce", "sum", "prod", "mean", "var", "std", "max", "min", "amax", "amin"}
_REDUCTIONS |= {"any", "all", "argmax", "argmin"}
_ALONG_AN_AXIS = {"fft", "ifft", "rfft", "irfft", "hfft", "ihfft"}


def laid_out(name: str, result: Any, args: list[Any], keywords: dict[str, Any]) -> Any:
    """`result` is a new array that NumPy's function `name` gave."""
    if result.ndim < 2 or name in _AS_NUMPY or name.endswith("_like") or "order" in keywords:
        return result
    if (name in _REDUCTIONS or "fft" in name and name[-1] in "2n") and np.isfortran(args[0]):
        return np.asfortranarray(result)
    if name in _ALONG_AN_AXIS:  # it works on the last axis
        axis = keywords.get("axis", args[2] if args[2:] else -1)
        return np.ascontiguousarray(result.swapaxes(axis, -1)).swapaxes(axis, -1)
    if name == "argsort":
        axis = keywords.get("axis", args[1] if args[1:] else -1)
        return np.moveaxis(np.ascontiguousarray(np.moveaxis(result, axis, -1)), -1, axis)
    return np.ascontiguousarray(result)
