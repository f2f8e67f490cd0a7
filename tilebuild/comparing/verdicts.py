"""Tells rounding from a wrong result."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tilebuild.comparing.copies import Original
from tilebuild.runtime import driver

EQUAL, ROUNDING, DIFFERENT, NOT_COMPARED = "equal", "within rounding", "different", "not compared"

# Bits of the exponent and of the fraction, for the floats that NumPy lacks.
_FORMATS = {"float8_e4m3fn": (4, 3), "float8_e5m2": (5, 2)}
_DIGITS = {
    "float64": 52,
    "float32": 23,
    "float16": 10,
    "bfloat16": 7,
    "float8_e4m3fn": 3,
    "float8_e5m2": 2,
}
_SUMMED = 256  # units in the last place that another order may cost a long sum
_LARGEST_OPERAND = 1024.0  # memory that nothing has written may hold anything
_SAMPLE = 1 << 16


class Result(NamedTuple):
    """One array, before a launch and after each of two."""

    array: Original
    before: Any
    ours: Any
    jits: Any


def downloaded(array: Original, address: int, most: int | None = None) -> Any:
    """Its elements' bits, as unsigned integers; or those of its first `most` bytes, in a row."""
    size = array.size if most is None else min(array.size, most)
    memory = np.empty(size // array.item_size, f"u{array.item_size}")
    driver.call("cuMemcpyDtoH", memory, address, size)
    if most is not None:
        return memory
    strides = [stride * array.item_size for stride in array.facts.actual_strides]
    return np.lib.stride_tricks.as_strided(memory, array.facts.actual_shape, strides)


def judged(
    results: Sequence[Result], arrays: Sequence[Original], may_round: bool
) -> tuple[str, str]:
    """The verdict, and the first values that differ. `results` has the arrays whose bits differ."""
    verdict = EQUAL
    for array, before, ours, jits in results:
        dtype, where = array.facts.dtype, np.nonzero(np.atleast_1d(ours != jits))
        a, b = (_numbers(np.atleast_1d(bits)[where], dtype) for bits in (ours, jits))
        with np.errstate(all="ignore"):
            wrong = (a != b) & ~((a != a) & (b != b))
            if wrong.any() and may_round and dtype in _DIGITS:
                written = _numbers(np.atleast_1d(jits)[np.atleast_1d(jits != before)], dtype)
                wrong &= ~(abs(a - b) <= _tolerance(written, dtype, arrays))
                verdict = ROUNDING
        if wrong.any():
            firsts = (
                f"{[int(axis[i]) for axis in where]} is {a[i]}, and the JIT's is {b[i]}"
                for i in np.flatnonzero(wrong)[:3]
            )
            return (
                DIFFERENT,
                f"{wrong.sum():,} of {ours.size:,} elements of '{array.name}': {'; '.join(firsts)}",
            )
    return verdict, ""


def _tolerance(written: Any, dtype: str, arrays: Sequence[Original]) -> float:
    """Another order may move a value by a last digit of the narrowest float in the call. And where
    a sum cancels, what is left is noise of the size of its operands' last digits."""
    floats = [array for array in arrays if array.facts.dtype in _DIGITS and array.size]
    narrowest = 2.0 ** -min(
        _DIGITS[a.facts.dtype] for a in floats if a.item_size > 1 or a.facts.dtype == dtype
    )
    summed = _SUMMED * 2.0 ** -max(_DIGITS[dtype], _DIGITS["float32"])
    samples = (_numbers(downloaded(a, a.address, _SAMPLE), a.facts.dtype) for a in floats)
    operand = min(max(float(np.median(_sizes(sample))) for sample in samples), _LARGEST_OPERAND)
    return float((2 * narrowest + summed) * _sizes(written).max() + summed * operand)


def _sizes(values: Any) -> Any:
    return np.append(abs(values[np.isfinite(values)]), 0.0)


def _numbers(bits: Any, dtype: str) -> Any:
    if dtype == "bfloat16":
        return (bits.astype("u4") << 16).view("f4")
    if dtype in _FORMATS:
        width, digits = _FORMATS[dtype]
        exponent, fraction = bits.astype("i4") % 128 >> digits, bits % 2**digits / 2**digits
        size = np.ldexp(fraction + (exponent > 0), np.maximum(exponent, 1) - 2 ** (width - 1) + 1)
        return np.where(bits > 127, -size, size)
    if dtype.startswith(("int", "uint")):
        return bits.view(dtype)
    return bits.view(dtype).astype(np.result_type(dtype, "f4")) if dtype in _DIGITS else bits
