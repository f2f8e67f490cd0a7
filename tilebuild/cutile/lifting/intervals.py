"""Interval arithmetic over the folded operations. It raises wherever exactness is not certain."""

import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

MOVES = {"assign", "tile_reshape", "tile_broadcast"}
FOLDABLE = {
    *MOVES,
    *("tile_astype", "raw_cmp", "raw_where", "unaryop"),
    *("raw_binary_arith", "raw_binary_bitwise", "raw_bitwise_shift"),
}
# The largest integer that is rounded once, and to a finite value, on its way to each float.
_CONVERTIBLE = {"float64": 2**63, "float32": 2**53, "bfloat16": 2**24, "float16": 65504}


class Inexact(Exception):
    """At run time the operation might give another value than Python does. Its text says why."""


class Interval(NamedTuple):
    low: int
    high: int


# None stands for a float, which may be moved and negated but not computed with.
Known = Interval | None


def evaluate(op: Any, inputs: Sequence[Known]) -> Known:
    name, dtype = getattr(op, "fn", op.op), op.result_var.get_type().dtype.name
    if op.op in MOVES:
        return inputs[0]
    numbers = [value for value in inputs if value is not None]
    if "float" in dtype:
        if name in ("neg", "abs", "raw_where"):
            return None
        if name == "tile_astype" and not numbers:
            raise Inexact(f"it would be rounded to float32 on its way to {dtype}")
        if name == "tile_astype" and op.rounding_mode is None:
            _within(numbers[0], -_CONVERTIBLE.get(dtype, 0), _CONVERTIBLE.get(dtype, 0), dtype)
            return None
    if "float" in dtype or len(numbers) < len(inputs):
        raise Inexact("Python does this floating-point arithmetic on it in double precision")
    if name not in _RULES:
        raise Inexact(f"`{name}` of it is not known to be exact")
    if op.op == "raw_bitwise_shift" and dtype.endswith(("int8", "int16")):
        raise Inexact(f"it is shifted as {dtype}")
    if dtype == "bool_" and name in ("invert", "bitwise_not"):
        return Interval(1 - numbers[0].high, 1 - numbers[0].low)
    return _within(_RULES[name](*numbers), *limits(dtype), dtype)


def limits(dtype: str) -> Interval:
    if dtype == "bool_":
        return Interval(0, 1)
    bits = int(dtype.lstrip("uint"))
    return (
        Interval(0, 2**bits - 1)
        if dtype[0] == "u"
        else Interval(-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)
    )


def _within(value: Interval, low: int, high: int, dtype: str) -> Interval:
    if value.low < low or value.high > high:
        raise Inexact(f"arithmetic on it could overflow {dtype}")
    return value


def _at_corners(function: Callable[[int, int], int]) -> Callable[[Interval, Interval], Interval]:
    """For a function that is monotonic in each argument."""

    def rule(a: Interval, b: Interval) -> Interval:
        values = [int(function(x, y)) for x in a for y in b]
        return Interval(min(values), max(values))

    return rule


def _needing(
    low: int, high: int, what: str, rule: Callable[..., Interval]
) -> Callable[..., Interval]:
    def checked(a: Interval, b: Interval) -> Interval:
        if b.low < low or b.high > high:
            raise Inexact(f"{what} could be out of range")
        return rule(a, b)

    return checked


def _remainder(a: Interval, b: Interval) -> Interval:
    """With the sign of the dividend, as the machine has it."""
    if a.low == a.high and b.low == b.high:
        return Interval(*[abs(a.low) % b.low * (-1 if a.low < 0 else 1)] * 2)
    return Interval(max(min(a.low, 0), 1 - b.high), min(max(a.high, 0), b.high - 1))


def _equal(a: Interval, b: Interval) -> Interval:
    return Interval(
        int(a.low == a.high == b.low == b.high), int(a.low <= b.high and b.low <= a.high)
    )


def _bitwise(function: Callable[[int, int], int]) -> Callable[[Interval, Interval], Interval]:
    def rule(a: Interval, b: Interval) -> Interval:
        if a.low == a.high and b.low == b.high:
            return Interval(*[function(a.low, b.low)] * 2)
        reach = 1 << max((x if x >= 0 else ~x).bit_length() for x in (*a, *b))
        return Interval(-reach if min(a.low, b.low) < 0 else 0, reach - 1)

    return rule


def _where(condition: Interval, a: Interval, b: Interval) -> Interval:
    options = [a] * condition.high + [b] * (1 - condition.low)
    return Interval(min(x.low for x in options), max(x.high for x in options))


def _dividing(rule: Callable[..., Interval]) -> Callable[..., Interval]:
    return _needing(1, 2**64, "a divisor", rule)


_RULES: dict[str, Callable[..., Interval]] = {
    **{n: _at_corners(getattr(operator, n)) for n in ("add", "sub", "mul", "lt", "le", "gt", "ge")},
    **{n: _bitwise(getattr(operator, n)) for n in ("and_", "or_", "xor")},
    **{
        n: _needing(0, 31, "a shift", _at_corners(getattr(operator, n)))
        for n in ("lshift", "rshift")
    },
    "min": _at_corners(min),
    "max": _at_corners(max),
    "floordiv": _dividing(_at_corners(operator.floordiv)),
    "cdiv": _dividing(_at_corners(lambda x, y: -(-x // y))),
    "c_mod": _dividing(_remainder),
    "eq": _equal,
    "ne": lambda a, b: Interval(1 - _equal(a, b).high, 1 - _equal(a, b).low),
    "neg": lambda a: Interval(-a.high, -a.low),
    "abs": lambda a: Interval(max(a.low, -a.high, 0), max(-a.low, a.high)),
    "invert": lambda a: Interval(~a.high, ~a.low),
    "tile_astype": lambda a: a,
    "raw_where": _where,
}
