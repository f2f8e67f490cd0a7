"""Spells an expression or a condition as Python would, for messages."""

from collections.abc import Sequence

from tilebuild.bundle.constants import Constant
from tilebuild.bundle.expressions import Argument, Condition, Expression, Operation

_SIGNS = {"add": "+", "sub": "-", "mul": "*", "floordiv": "//", "mod": "%", "and": "&", "or": "|"}
_SIGNS |= {"xor": "^", "lshift": "<<", "rshift": ">>", "lt": "<", "le": "<=", "eq": "=="}
_SIGNS |= {"div": "/", "pow": "**"}
_OPPOSITES = {"<": ">=", "<=": ">", "==": "!="}
_FUNCTIONS = {"round32": "float32", "round16": "float16", "roundbf16": "bfloat16"}


def condition_text(condition: Condition, names: Sequence[str]) -> str:
    expression, low, high = condition
    text = _text(expression, names)
    if isinstance(expression, Operation) and low == high is not None:
        sign = _SIGNS.get(_stem(expression))
        if sign in _OPPOSITES:
            first, second = (_text(x, names, inner=True) for x in expression.operands)
            return text if low else f"{first} {_OPPOSITES[sign]} {second}"
    if low is None:
        return f"{text} is defined" if high is None else f"{text} <= {high}"
    if high is None:
        return f"{text} >= {low}"
    return f"{text} == {low}" if low == high else f"{low} <= {text} <= {high}"


def _text(expression: Expression, names: Sequence[str], inner: bool = False) -> str:
    if isinstance(expression, Argument):
        return names[expression.position]
    if isinstance(expression, Constant):
        return repr(expression.value())
    stem = _stem(expression)
    if stem == "float":
        return _text(expression.operands[0], names, inner)
    operands = (_text(x, names, inner=stem in _SIGNS) for x in expression.operands)
    if stem not in _SIGNS:
        return f"{_FUNCTIONS.get(stem, stem)}({', '.join(operands)})"
    text = f" {_SIGNS[stem]} ".join(operands)
    return f"({text})" if inner else text


def _stem(operation: Operation) -> str:
    """Its name, without the letter that says that it takes floats."""
    name = operation.name
    return name if name in ("floordiv", "float") else name.removeprefix("f")
