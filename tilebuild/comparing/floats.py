"""The bits of cuTile's dtypes as NumPy's numbers, and small steps among floats."""

from typing import Any, NamedTuple

import numpy as np


class Format(NamedTuple):
    exponent: int  # bits
    fraction: int


FORMATS = {
    "float64": Format(11, 52),
    "float32": Format(8, 23),
    "float16": Format(5, 10),
    "bfloat16": Format(8, 7),
    "float8_e4m3fn": Format(4, 3),
    "float8_e5m2": Format(5, 2),
}


def numbers_of(bits: Any, dtype: str) -> Any:
    """`bits` are unsigned integers. A dtype that is no number stays so."""
    if dtype.startswith(("int", "uint")):
        return bits.view(dtype)
    if dtype not in FORMATS:
        return bits
    with np.errstate(invalid="ignore"):  # a signalling NaN
        if dtype == "bfloat16":
            return (bits.astype("u4") << 16).view("f4").astype("f8")
        if dtype == "float8_e5m2":
            return (bits.astype("u2") << 8).view("f2").astype("f8")
        if dtype != "float8_e4m3fn":
            return bits.view(dtype).astype("f8")
    exponent, fraction = bits.astype("i4") % 128 >> 3, bits % 8 / 8
    size = np.ldexp(fraction + (exponent > 0), np.maximum(exponent, 1) - 7)
    return np.where(bits % 128 == 127, np.nan, np.where(bits > 127, -size, size))


def unit_at(values: Any, dtype: str) -> Any:
    """The distance between neighbouring values of the dtype, at each of these."""
    if dtype not in FORMATS:
        return np.zeros(values.shape)
    exponent, fraction = FORMATS[dtype]
    least = 2.0 ** (2 - 2 ** (exponent - 1))
    return np.ldexp(1.0, np.frexp(np.maximum(abs(values), least))[1] - 1 - fraction)


def nudged(bits: Any, dtype: str, signs: Any) -> Any:
    """Each float, made a little larger or smaller in size, by the same amount either way.

    The step changes how sums round, and is so small that its square hardly shows. Zeros, and
    values at the ends of the dtype's range, stay as they are.
    """
    exponent, fraction = FORMATS[dtype]
    of = bits.dtype.type
    step, top = 2 ** max(fraction // 2 - 1, 0) if fraction > 10 else 1, 2**fraction
    power, digits = bits >> of(fraction) & of(2**exponent - 1), bits & of(top - 1)
    # Past a power of two, neighbours are twice as far apart; below one, half as far.
    up = of(step) - (np.maximum(digits + of(step), of(top)) - of(top)) // of(2)
    down = of(step) * of(2) - np.minimum(digits, of(step))
    is_inside = (power > 1) & (power < 2**exponent - 2)
    return np.where(is_inside, np.where(signs > 0, bits + up, bits - down), bits)
