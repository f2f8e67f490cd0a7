"""Numbers that remember how they were computed from a call's constants."""

import math
import operator
from collections.abc import Callable
from typing import Any

from tilebuild.bundle.constants import Constant, constant_of
from tilebuild.bundle.expressions import (
    Argument,
    Condition,
    Expression,
    Operation,
    Undefined,
    evaluate,
    integer,
    parts_of,
    positions_in,
)

Number = bool | int | float

_MOST_PARTS = 200  # of one expression, which a compile-time loop could grow without end
_ROUNDINGS = {"float32": "fround32", "float16": "fround16", "bfloat16": "froundbf16"}
_BITWISE = ("and", "or", "xor", "lshift", "rshift")


class Path:
    """The way that the front end takes through a kernel, for one call."""

    def __init__(self, args: list[Any], explain: Callable[[str], str]) -> None:
        """`args` has the call's numbers by position. `explain` adds where a use happens."""
        self.args, self.explain = args, explain
        self.conditions: dict[Condition, None] = {}
        self.kept: dict[int, str] = {}  # the positions that cannot be lifted, and why
        self.read: dict[int, str] = {}  # those in a value that the front end needed, and for what

    def argument(self, position: int) -> "Symbol":
        value = self.args[position]
        return Symbol(self, Argument(position, type(value).__name__), value)

    def keep(self, expression: Expression, why: str) -> None:
        for position in positions_in(expression):
            self.kept.setdefault(position, why)

    def fix(self, expression: Expression, value: int, why: str) -> None:
        """The front end needs this very value, whichever constants it comes from."""
        is_test = isinstance(value, bool)
        fixed = (
            _condition(expression, bool(value)) if is_test else Condition(expression, value, value)
        )
        self.conditions[fixed] = None
        for position in positions_in(expression):
            self.read.setdefault(position, "" if is_test else why)

    def symbol(self, expression: Expression, example: Number) -> "Symbol | Number":
        """`example` is what the front end computes, and the host must get the very same."""
        try:
            is_same = _bits(evaluate(expression, self.args)) == _bits(example)
        except Undefined:
            is_same = False
        if not is_same or len([*parts_of(expression)]) > _MOST_PARTS:
            self.keep(expression, self.explain("arithmetic that cannot be done at each launch"))
            return example
        self.conditions[Condition(expression)] = (
            None  # the JIT refuses a call where it has no value
        )
        return Symbol(self, expression, example)


class Symbol:
    """A lifted constant, or a value computed from some.

    `isinstance` takes it for a number. It is not one, so no code can read its value unnoticed.
    """

    __slots__ = "example", "expression", "path"

    def __init__(self, path: Path, expression: Expression, example: Number) -> None:
        self.path, self.expression, self.example = path, expression, example

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self.example)

    def read(self, why: str = "") -> Number:
        """Its value. The path then holds only for calls in which it has that value."""
        # A condition bounds only integers.
        if isinstance(self.example, float) or isinstance(self.expression, Argument):
            self.path.keep(self.expression, self.path.explain(why))
        else:
            self.path.fix(self.expression, self.example, self.path.explain(why))
        return self.example

    def __bool__(self) -> bool:
        test = self if type(self.example) is bool else binary("ne", self, 0)
        if is_symbol(test):
            self.path.conditions[_condition(test.expression, bool(self.example))] = None
        return bool(self.example)

    def __hash__(self) -> int:
        return hash(self.read())


def is_symbol(value: object) -> bool:
    return type(value) is Symbol


def example_of(value: Any) -> Any:
    return value.example if is_symbol(value) else value


def binary(name: str, a: Any, b: Any) -> Any:
    """Python's operation on two numbers, of which at least one is a symbol."""
    x, y = example_of(a), example_of(b)
    if not {type(x), type(y)} <= {bool, int, float}:
        return NotImplemented
    path, example = (a if is_symbol(a) else b).path, _BINARY[name](x, y)
    if name in ("min", "max") and type(x) is not type(y):  # the result's type follows the winner
        return b if (b < a if name == "min" else b > a) else a
    if name == "pow" and type(example) is int and not is_symbol(b) and 0 <= y <= 8:
        return math.prod([a] * y, start=1)
    has_float = float in (type(x), type(y))
    if name == "pow" and not has_float and (is_symbol(b) or y >= 0):  # an int for some values only
        return _kept(a, b, example)
    if has_float and name in ("floordiv", "mod", "cdiv") or type(example) is complex:
        return _kept(a, b, example)
    is_float = has_float or name in ("truediv", "pow")
    first, second = (_expression(value, is_float) for value in (a, b))
    if name in ("gt", "ge"):
        name, first, second = name.replace("g", "l"), second, first
    stem = {"ne": "eq", "truediv": "div"}.get(name, name)
    expression = Operation("f" * is_float + stem, (first, second))
    return path.symbol(_negated(expression) if name == "ne" else expression, example)


def unary(name: str, value: Symbol, example: Number) -> Any:
    """One of the operations of `expressions` that take a float."""
    return value.path.symbol(Operation(name, (_expression(value, True),)), example)


def cast(value: Any, dtype: str, example: Number) -> Any:
    """The constant of this dtype that the front end makes of `value`, which is `example` now."""
    if not is_symbol(value):
        return example
    if dtype == "bool_":
        return value if type(value.example) is bool else value != 0
    if dtype.startswith(("int", "uint")):
        whole = math.trunc(value) if type(value.example) is float else value
        low, high = limits(dtype)
        if not is_symbol(whole) or not low <= whole <= high:
            return _kept(value, value, example, f"a conversion to {dtype} in which it wraps around")
        return value.path.symbol(whole.expression, example)
    if dtype != "float64" and dtype not in _ROUNDINGS:
        return _kept(value, value, example, f"a conversion to {dtype}")
    expression, rounding = _expression(value, True), _ROUNDINGS.get(dtype)
    if rounding and rounding_of(expression) not in (rounding, *_exact_in(dtype)):
        expression = Operation(rounding, (expression,))
    return value.path.symbol(expression, example)


def rounding_of(expression: Expression) -> str | None:
    """Its last operation, if that rounds to a narrower float."""
    name = expression.name if isinstance(expression, Operation) else None
    return name if name in _ROUNDINGS.values() else None


def limits(dtype: str) -> tuple[int, int]:
    """The least and the greatest value of an integer dtype."""
    bits = int(dtype.lstrip("uint"))
    return (0, 2**bits - 1) if dtype[0] == "u" else (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)


def _exact_in(dtype: str) -> tuple[str, ...]:
    return tuple(_ROUNDINGS.values()) if dtype == "float32" else ()


def _kept(a: Any, b: Any, example: Any, why: str = "") -> Any:
    for value in filter(is_symbol, (a, b)):
        value.read(why or "arithmetic that cannot be done at each launch")
    return example


def _expression(value: Any, as_float: bool) -> Expression:
    if not is_symbol(value):
        literal = constant_of(float(value) if as_float else int(value))
        assert literal is not None
        # An integer that a float cannot hold stays one, and then the expression has no value.
        is_exact = not as_float or type(value) is float or abs(value) <= 2**53
        return literal if is_exact else Operation("float", (integer(value),))
    is_converted = as_float and type(value.example) is not float
    return Operation("float", (value.expression,)) if is_converted else value.expression


def _negated(test: Expression) -> Operation:
    return Operation("eq", (test, integer(0)))


def _condition(test: Expression, is_true: bool) -> Condition:
    """A comparison of integers with a literal becomes bounds on the other side."""
    match test:
        case Operation("eq", (Operation("eq" | "feq") as inner, Constant("int", "0"))):
            return _condition(inner, not is_true)
        case Operation("eq", (other, Constant() as n) | (Constant() as n, other)) if is_true:
            return Condition(other, n.value(), n.value())
        case Operation("lt" | "le" as name, (other, Constant() as n)):
            most = n.value() - (name == "lt")
            return Condition(other, None, most) if is_true else Condition(other, most + 1, None)
        case Operation("lt" | "le" as name, (Constant() as n, other)):
            least = n.value() + (name == "lt")
            return Condition(other, least, None) if is_true else Condition(other, None, least - 1)
    return Condition(test, int(is_true), int(is_true))


def _bits(value: Number) -> str:
    """Equal for the same number. A truth value is its integer, and -0.0 is not 0.0."""
    return repr(value if type(value) is float else int(value))


_BINARY: dict[str, Callable[[Any, Any], Any]] = {
    **{n: getattr(operator, f"__{n}__") for n in ("add", "sub", "mul", "mod", "pow", *_BITWISE)},
    **{
        n: getattr(operator, n) for n in ("truediv", "floordiv", "lt", "le", "gt", "ge", "eq", "ne")
    },
    "cdiv": lambda a, b: -(-a // b),
    "min": min,
    "max": max,
}


def _methods() -> dict[str, Callable[..., Any]]:
    def forward(name: str) -> Callable[..., Any]:
        return lambda self, other: binary(name, self, other)

    def backward(name: str) -> Callable[..., Any]:
        return lambda self, other: binary(name, other, self)

    def whole(name: str) -> Callable[..., Any]:
        def rounded(self: Any) -> Any:
            example = getattr(math, name)(self.example)
            return unary(f"f{name}", self, example) if type(self.example) is float else self + 0

        return rounded

    def reading(function: Callable[..., Any]) -> Callable[..., Any]:
        return lambda self, *rest: function(self.read(), *rest)

    def absolute(self: Any) -> Any:
        if type(self.example) is float:
            return unary("fabs", self, abs(self.example))
        return binary("max", self + 0, -self)

    names = _BINARY.keys() - {"cdiv", "min", "max"}
    reflected = names - {"lt", "le", "gt", "ge", "eq", "ne"}
    return {
        **{name: forward(name) for name in names},
        **{f"r{name}": backward(name) for name in reflected},
        **{name: whole(name) for name in ("floor", "ceil", "trunc")},
        **{f.__name__: reading(f) for f in (operator.index, int, float, str, repr, format, round)},
        "neg": lambda self: self * -1.0 if type(self.example) is float else 0 - self,
        "pos": lambda self: self if type(self.example) is not bool else self + 0,
        "invert": lambda self: self ^ -1,
        "abs": absolute,
    }


for _name, _method in _methods().items():
    setattr(Symbol, f"__{_name}__", _method)
