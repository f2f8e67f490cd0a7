"""Parameters and hints in tile.toml's own syntax, for messages and for recorded files."""

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

from tilebuild.bundle.constants import Constant, constant_of
from tilebuild.bundle.hints import HintValue
from tilebuild.bundle.layouts import ArraySpec
from tilebuild.bundle.model import Array, Dim, Group, Scalar, Variant, is_constant


def toml_key(key: str) -> str:
    return key if re.fullmatch(r"[A-Za-z0-9_-]+", key) else toml_value(key)


def toml_value(value: Any) -> str:
    """Plain data as TOML on one line."""
    if isinstance(value, dict):
        pairs = ", ".join(f"{toml_key(key)} = {toml_value(item)}" for key, item in value.items())
        return f"{{ {pairs} }}" if pairs else "{}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(toml_value, value))}]"
    if isinstance(value, str):
        return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
    number = constant_of(value)
    return number.text.partition("(")[0] if number else str(value)


def sections(params: Iterable[tuple[str, Any]], hints: Mapping[str, HintValue]) -> dict[str, Any]:
    """The `args`, `constants` and `hints` of a row, as plain data, without the empty ones."""
    row: dict[str, Any] = {"args": {}, "constants": {}}
    for name, param in params:
        if is_constant(param):
            row["constants"][name] = constant_data(param)
        else:
            row["args"][name] = _argument_data(param)
    row["hints"] = {name: _hint_data(value) for name, value in hints.items()}
    return {key: table for key, table in row.items() if table}


def lines(row: Mapping[str, Any]) -> list[str]:
    return [f"{key} = {toml_value(value)}" for key, value in row.items()]


def variant_text(names: Iterable[str], variant: Variant) -> str:
    """On one line, without its layout."""
    return "  ".join(lines(sections(zip(names, variant.params, strict=True), dict(variant.hints))))


def constant_data(constant: Constant | Group) -> Any:
    if isinstance(constant, Group):
        return _group_data(constant, [constant_data(item) for item in constant.items])
    if constant.kind in ("dtype", "enum", "function"):
        return {constant.kind: constant.text}
    if constant.text.startswith("nan(") and constant.kind == "float":
        return float("nan")  # TOML cannot spell a payload
    return {"none": True} if constant.kind == "none" else constant.value()


def factory_name(name: str, arguments: Mapping[str, Constant | Group]) -> str:
    """The name in a bundle of the kernel that the factory `name` makes from `arguments`."""
    given = (f"{key}={toml_value(constant_data(arguments[key]))}" for key in sorted(arguments))
    return f"{name}({', '.join(given)})"


def _hint_data(value: HintValue) -> Any:
    if isinstance(value, tuple):
        return {arch: _hint_data(number) for arch, number in value}
    return {"none": True} if value is None else value


def _group_data(group: Group, items: list[Any]) -> dict[str, Any]:
    if group.cls:
        return {"dataclass": group.cls, "fields": dict(zip(group.fields, items, strict=True))}
    return {"tuple": items}


def _argument_data(param: Any) -> Any:
    if isinstance(param, Scalar):
        return param.dtype
    if isinstance(param, Constant):
        return {"constant": constant_data(param)}
    if isinstance(param, Group):
        items = [_argument_data(item) for item in param.items]
        if not param.cls and all(isinstance(item, str) for item in items):
            return f"tuple[{', '.join(items)}]"
        return _group_data(param, items)
    return _array_data(_spec_of(param) if isinstance(param, Array) else param)


def _spec_of(array: Array) -> ArraySpec:
    fixed = [stride.value for stride in array.strides]
    contiguous = max((axis for axis, s in enumerate(fixed) if s == 1), default=len(fixed) - 1)
    shape = tuple(Dim(extent.value) for extent in array.shape)
    return ArraySpec(array.dtype, shape, tuple(fixed), contiguous, array.is_list, array.wide)


def _dim_data(dim: Dim) -> int | str:
    if dim.value is not None:
        return dim.value
    return f"{dim.divisor}n" if dim.divisor > 1 else ":"


def _array_data(spec: ArraySpec) -> Any:
    axes = []
    for axis, (extent, stride) in enumerate(zip(spec.shape, spec.strides, strict=True)):
        if axis == spec.contiguous and stride in (None, 1):
            implied = axis == len(spec.shape) - 1 and 1 not in spec.strides[:axis]
            stride = None if implied else 1
        text = str(_dim_data(extent))
        axes.append(text if stride is None else f"{text.strip(':')}::{stride}")
    text = f"{spec.dtype}[{', '.join(axes)}]"
    table: dict[str, Any] = {"type": f"list[{text}]" if spec.is_list else text}
    if spec.wide:
        table["index"] = "int64"
    if spec.layout:
        table["layout"] = spec.layout
    if spec.seen:
        strides = spec.seen.strides and [_dim_data(stride) for stride in spec.seen.strides]
        seen = {**spec.seen._asdict(), "strides": strides}
        table["seen"] = {key: value for key, value in seen.items() if value is not None}
    return table if len(table) > 1 else table["type"]
