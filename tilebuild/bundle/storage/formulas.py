"""The JSON of a variant's lifting, which docs/bundle-format.md specifies."""

from typing import Any

from tilebuild.bundle.constants import Constant
from tilebuild.bundle.expressions import (
    OPERATIONS,
    Argument,
    Condition,
    Expression,
    Lifting,
    Operation,
)


def encode_lifting(lifting: Lifting) -> dict[str, Any]:
    return {
        "example": [[position, _encode(value)] for position, value in lifting.example],
        "conditions": [[_encode(test), low, high] for test, low, high in lifting.conditions],
        "computed": [[_encode(value), dtype] for value, dtype in lifting.computed],
        "loops": [[_encode(test), low, high] for test, low, high in lifting.loops],
    }


def decode_lifting(data: Any) -> Lifting:
    return Lifting(
        example=tuple((position, Constant(*value)) for position, value in data["example"]),
        conditions=tuple(Condition(_decode(x), low, high) for x, low, high in data["conditions"]),
        computed=tuple((_decode(value), dtype) for value, dtype in data["computed"]),
        loops=tuple(Condition(_decode(x), low, high) for x, low, high in data["loops"]),
    )


def _encode(expression: Expression) -> list[Any]:
    if isinstance(expression, Argument):
        return ["argument", expression.position, expression.kind]
    if isinstance(expression, Constant):
        return [expression.kind, expression.text]
    return [expression.name, *map(_encode, expression.operands)]


def _decode(data: Any) -> Expression:
    name, *rest = data
    if name == "argument":
        return Argument(int(rest[0]), rest[1])
    if isinstance(rest[0], str):
        return Constant(name, rest[0])
    if name not in OPERATIONS:
        raise ValueError(f"{name!r} is no operation")
    return Operation(name, tuple(map(_decode, rest)))
