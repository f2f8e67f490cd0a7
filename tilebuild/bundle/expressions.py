"""Arithmetic on a call's lifted constants, which the host does at each launch.

`evaluate` defines what each operation means, and arithmetic.h does the same in C.
"""

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

from tilebuild.bundle.constants import Constant

LARGEST = 2**62  # no integer in an expression may be further from zero


class Argument(NamedTuple):
    position: int
    kind: str  # int or float


class Operation(NamedTuple):
    name: str
    operands: tuple["Expression", ...]


Expression: TypeAlias = Argument | Constant | Operation


class Condition(NamedTuple):
    """An expression has a value, and that lies within these bounds. A truth value is 0 or 1."""

    expression: Expression
    low: int | None = None
    high: int | None = None

    def admits(self, value: int | float) -> bool:
        too_low = self.low is not None and value < self.low
        return not (too_low or self.high is not None and value > self.high)

    @property
    def ends(self) -> tuple[int, int]:
        """The bounds as 64-bit integers, which admit the same values."""
        low, high = -(2**63), 2**63 - 1
        return max(low, low if self.low is None else self.low), min(
            high, high if self.high is None else self.high
        )

    @property
    def is_band(self) -> bool:
        """Whether this item of `Lifting.loops` is the range of a length that `tune` capped."""
        return isinstance(self.expression, Argument) and self.low != self.high

    def holds(self, args: Sequence[Any]) -> bool:
        try:
            return self.admits(evaluate(self.expression, args))
        except Undefined:
            return False


Computed: TypeAlias = tuple[Expression, str]  # and the dtype of the parameter that carries it


class Lifting(NamedTuple):
    """What a variant with lifted constants needs of a launch, besides their ranges."""

    example: tuple[
        tuple[int, Constant], ...
    ]  # their values in one call that it serves, by position
    conditions: tuple[Condition, ...]  # under which the JIT would make the same code
    computed: tuple[Computed, ...]  # passed after the kernel's own parameters
    loops: tuple[Condition, ...] = ()  # what it also assumes, to shorten a loop or cap a length

    def expressions(self) -> Iterator[Expression]:
        return (expression for expression, *_ in (*self.conditions, *self.computed, *self.loops))


class Undefined(Exception):
    """An expression has no value for these arguments, as after a division by zero."""


def integer(value: int) -> Constant:
    return Constant("int", str(value))


def evaluate(expression: Expression, args: Sequence[Any]) -> Any:
    """`args` has the call's numbers, by position."""
    if isinstance(expression, Constant):
        return expression.value()
    if isinstance(expression, Argument):
        if type(value := args[expression.position]).__name__ != expression.kind:
            raise Undefined
        return value
    try:
        result = OPERATIONS[expression.name](*(evaluate(x, args) for x in expression.operands))
    except (ArithmeticError, ValueError):
        raise Undefined from None
    if isinstance(result, float):
        return result
    return _within(LARGEST, int(result))


def parts_of(expression: Expression) -> Iterator[Expression]:
    """Its operands, their operands and so on, and last itself."""
    for operand in expression.operands if isinstance(expression, Operation) else ():
        yield from parts_of(operand)
    yield expression


def widest_literal(expression: Expression) -> int:
    literals = (x for x in parts_of(expression) if isinstance(x, Constant) and x.kind == "int")
    return max((abs(int(literal.text)) for literal in literals), default=0)


def positions_in(expression: Expression) -> set[int]:
    return {part.position for part in parts_of(expression) if isinstance(part, Argument)}


def _within(limit: int, value: int) -> int:
    if abs(value) > limit:
        raise Undefined
    return value


def _shift(function: Callable[[int, int], int]) -> Callable[[int, int], int]:
    return lambda value, count: function(value, _within(62, count))


def _finite(function: Callable[..., float]) -> Callable[..., float]:
    def checked(*operands: float) -> float:
        if not all(map(math.isfinite, operands)):
            raise Undefined
        return function(*operands)

    return checked


def _rounding(digits: int, least: int, most: int) -> Callable[[float], float]:
    """To the nearest float with this many binary digits, and this range of exponents."""

    def rounded(value: float) -> float:
        if not math.isfinite(value):
            return value
        unit = max(math.frexp(value)[1], least) - digits
        units = round(math.ldexp(abs(value), -unit))
        is_finite = units.bit_length() + unit <= most
        return math.copysign(math.ldexp(units, unit) if is_finite else math.inf, value)

    return rounded


# Those whose names start with `f` take floats, but for `floordiv` and `float`.
OPERATIONS: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "floordiv": operator.floordiv,
    "cdiv": lambda a, b: -(-a // b),
    "mod": operator.mod,
    "min": min,
    "max": max,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "lshift": _shift(operator.lshift),
    "rshift": _shift(operator.rshift),
    "lt": operator.lt,
    "le": operator.le,
    "eq": operator.eq,
    "float": lambda value: float(_within(2**53, value)),
    "fadd": operator.add,
    "fsub": operator.sub,
    "fmul": operator.mul,
    "fdiv": operator.truediv,
    "fmin": min,
    "fmax": max,
    "fabs": abs,
    "flt": operator.lt,
    "fle": operator.le,
    "feq": operator.eq,
    "fpow": _finite(math.pow),
    "fsqrt": _finite(math.sqrt),
    "fexp": _finite(math.exp),
    "flog": _finite(math.log),
    "flog2": _finite(math.log2),
    "ffloor": math.floor,
    "fceil": math.ceil,
    "ftrunc": math.trunc,
    "fround32": _rounding(24, -125, 128),
    "fround16": _rounding(11, -13, 16),
    "froundbf16": _rounding(8, -125, 128),
}
