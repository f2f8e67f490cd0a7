"""Shortens a path's conditions, by interval arithmetic. What is left admits no other call."""

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from tilebuild.bundle.constants import Constant
from tilebuild.bundle.expressions import (
    LARGEST,
    Argument,
    Condition,
    Expression,
    Undefined,
    parts_of,
)


class Interval(NamedTuple):
    low: int
    high: int

    def within(self, condition: Condition) -> "Interval":
        _, low, high = condition
        return Interval(
            self.low if low is None else max(low, self.low),
            self.high if high is None else min(high, self.high),
        )


INT32 = Interval(-(2**31), 2**31 - 1)
Known = Mapping[Expression, Interval]

# These have a value for all floats. The others may not, and stay conditions.
_TOTAL = {"fadd", "fsub", "fmul", "fmin", "fmax", "fabs", "fround32", "fround16", "froundbf16"}
_DISTANCES = (1, 2, 3, 5, 8, 13, 100, 1001, 2**20 + 1, 2**32)


def shortened(
    conditions: Iterable[Condition], args: Sequence[Any], integers: Iterable[int]
) -> tuple[dict[int, Interval], list[Condition]]:
    """The range of each of these integer arguments, and the conditions that the ranges leave."""
    merged: dict[Expression, Condition] = {}
    for new in conditions:
        old = merged.setdefault(new.expression, new)
        lows, highs = (
            [x for x in pair if x is not None] for pair in zip(old[1:], new[1:], strict=True)
        )
        merged[new.expression] = Condition(
            new[0], max(lows, default=None), min(highs, default=None)
        )

    known: dict[Expression, Interval] = {Argument(position, "int"): INT32 for position in integers}
    for condition in merged.values():
        own = {part for part in parts_of(condition.expression) if isinstance(part, Argument)}
        if len(own) == 1 and (argument := own.pop()) in known:
            known[argument] = _range(condition, argument, known[argument], args)
    ranges = {a.position: values for a, values in known.items() if isinstance(a, Argument)}

    left = []
    for condition in merged.values():
        if not _is_implied(condition, known):
            left.append(condition)
            if condition[1:] != (None, None):
                known[condition.expression] = Interval(-LARGEST, LARGEST).within(condition)
    # An expression has a value only if all its parts do.
    inner = {part for c in left for part in parts_of(c.expression) if part != c.expression}
    return ranges, [c for c in left if c[1:] != (None, None) or c.expression not in inner]


def interval_of(expression: Expression, known: Known) -> Interval | None:
    """None for a float. Raises Undefined unless it is certain to have a value."""
    if expression in known:
        return known[expression]
    if isinstance(expression, Argument | Constant):
        number = expression.number() if isinstance(expression, Constant) else None
        return Interval(number, number) if type(number) is int else None
    name, operands = expression.name, [interval_of(x, known) for x in expression.operands]
    if name in _TOTAL or name == "float" and max(map(abs, operands[0] or ())) <= 2**53:
        return None
    if (
        name == "fdiv"
        and isinstance(divisor := expression.operands[1], Constant)
        and divisor.number()
    ):
        return None
    if name in ("flt", "fle", "feq"):
        return Interval(0, 1)
    if name not in _RULES or max(map(abs, found := _RULES[name](*operands))) > LARGEST:
        raise Undefined
    return found


def _is_implied(condition: Condition, known: Known) -> bool:
    with suppress(Undefined):
        found = interval_of(condition.expression, known)
        return found is None or found.within(condition) == found
    return False


def _range(
    condition: Condition, argument: Argument, widest: Interval, args: Sequence[Any]
) -> Interval:
    """The range around the real value in which the condition is certain to hold.

    If the condition also holds further out, a range would lose those values. It then returns
    `widest`, and the condition stays.
    """
    if condition.expression == argument:
        return widest.within(condition)
    own = args[argument.position]

    def is_certain(low: int, high: int) -> bool:
        return _is_implied(condition, {argument: Interval(low, high)})

    def furthest(end: int, admits: Callable[[int], bool]) -> int:
        good, bad = own, end
        if admits(end):
            return end
        while abs(bad - good) > 1:
            middle = (good + bad) // 2
            good, bad = (middle, bad) if admits(middle) else (good, middle)
        return int(good)

    if is_certain(*widest) or not is_certain(own, own):
        return widest
    high = furthest(widest.high, lambda n: is_certain(own, n))
    low = furthest(widest.low, lambda n: is_certain(n, own))
    above = (min(high + n, widest.high) for n in _DISTANCES if high < widest.high)
    below = (max(low - n, widest.low) for n in _DISTANCES if low > widest.low)
    others = ([*args[: argument.position], value] for value in (*above, *below))
    return widest if any(map(condition.holds, others)) else Interval(low, high)


def _at_corners(function: Callable[[int, int], int]) -> Callable[[Interval, Interval], Interval]:
    """For a function that is monotonic in each argument."""

    def rule(a: Interval, b: Interval) -> Interval:
        values = [int(function(x, y)) for x in a for y in b]
        return Interval(min(values), max(values))

    return rule


def _needing(low: int, high: int, rule: Callable[..., Interval]) -> Callable[..., Interval]:
    """For an operation whose second operand must lie within these bounds."""

    def checked(a: Interval, b: Interval) -> Interval:
        if b.low < low or b.high > high:
            raise Undefined
        return rule(a, b)

    return checked


def _equal(a: Interval, b: Interval) -> Interval:
    is_certain = a.low == a.high == b.low == b.high
    return Interval(int(is_certain), int(a.low <= b.high and b.low <= a.high))


def _bitwise(a: Interval, b: Interval) -> Interval:
    reach = 1 << max((x if x >= 0 else ~x).bit_length() for x in (*a, *b))
    return Interval(-reach if min(a.low, b.low) < 0 else 0, reach - 1)


_RULES: dict[str, Callable[..., Interval]] = {
    **{n: _at_corners(getattr(operator, n)) for n in ("add", "sub", "mul", "lt", "le")},
    **{n: _needing(0, 62, _at_corners(getattr(operator, n))) for n in ("lshift", "rshift")},
    **dict.fromkeys(("and", "or", "xor"), _bitwise),
    "min": _at_corners(min),
    "max": _at_corners(max),
    "floordiv": _needing(1, LARGEST, _at_corners(operator.floordiv)),
    "cdiv": _needing(1, LARGEST, _at_corners(lambda x, y: -(-x // y))),
    "mod": _needing(1, LARGEST, lambda a, b: Interval(0, b.high - 1)),
    "eq": _equal,
}
