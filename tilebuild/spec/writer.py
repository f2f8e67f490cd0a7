"""Spells the model in tile.toml's syntax, for messages and for the files that tilebuild writes."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeAlias, TypeVar

from tilebuild.bundle.constants import Constant
from tilebuild.bundle.grids import grids_text
from tilebuild.bundle.hints import HintValue
from tilebuild.bundle.identity import KernelId
from tilebuild.bundle.model import (
    Array,
    Change,
    Dim,
    Group,
    Lifted,
    Param,
    ParamLeaf,
    Scalar,
    TimedSearch,
    Value,
    Variant,
    is_constant,
    map_leaves,
)
from tilebuild.spec.model import ArraySpec, Axis, Row, Spec, SpecLeaf, single
from tilebuild.spec.toml import toml_key, toml_value

T = TypeVar("T")
Data: TypeAlias = "bool | int | float | str | Sequence[Data] | Mapping[str, Data]"


def header(key: str, rows: str = "") -> str:
    """The line that starts a kernel's table, or one of its `config` or `extra` rows."""
    return f"[[kernel.{toml_key(key)}.{rows}]]" if rows else f"[kernel.{toml_key(key)}]"


def row_lines(row: Row, width: int | None = None) -> list[str]:
    """A section that is wider than `width` gets a line for each of its keys."""
    fixed = {name for name, axis in row.params.items() if all(map(is_constant, axis.values))}
    sections: dict[str, Data | None] = {
        "factory": None if row.factory is None else _axes(row.factory, constant_data),
        "args": _axes({n: a for n, a in row.params.items() if n not in fixed}, _argument) or None,
        "types": _axes(row.types, str) or None,
        "constants": _axes({n: a for n, a in row.params.items() if n in fixed}, constant_data)
        or None,
        "together": {n: [*map(constant_data, a.values)] for n, a in row.together.items()} or None,
        "hints": _axes(row.hints, hint_data) or None,
        "archs": row.archs,
        "layouts": row.layouts,
        "runtime": _axes(row.runtime, str) or None,
        "candidate": row.candidate or None,
    }
    lines = []
    for section, data in sections.items():
        line = f"{section} = {toml_value(data)}"
        if width and len(line) > width and isinstance(data, dict):
            lines += [f"{section}.{toml_key(k)} = {toml_value(item)}" for k, item in data.items()]
        elif data is not None:
            lines.append(line)
    return lines


def search_lines(search: TimedSearch) -> list[str]:
    timings = {c: [t.mean_us, t.error_margin_us, t.num_samples] for c, t in search.timings}
    head = {"arch": search.arch, "kind": search.kind, "sizes": dict(search.sizes)}
    head |= {"varying": dict(search.varying)} if search.varying else {}
    return [f"{key} = {toml_value(value)}" for key, value in head.items()] + [
        f"timings.{toml_key(config)} = {toml_value(timing)}" for config, timing in timings.items()
    ]


def lifted_text(values: Lifted) -> str:
    parts = {
        "from": values.low,
        "to": values.high,
        "in steps of": values.divisor if values.divisor > 1 else None,
        "of at most argument": None if values.at_most is None else values.at_most + 1,
    }
    return " ".join(f"{word} {n}" for word, n in parts.items() if n is not None) or "of any value"


def variant_text(names: Iterable[str], variant: Variant) -> str:
    """On one line, without its layout."""
    params = single(zip(names, map(spec_of_param, variant.params), strict=True))
    return "  ".join(row_lines(Row(params=params, hints=single(variant.hints))))


def spec_text(spec: Spec) -> str:
    """One value, as it stands under `args` or `constants`."""
    return toml_value(constant_data(spec) if is_constant(spec) else _argument(spec))


def factory_kernel(factory: KernelId, arguments: Mapping[str, Value]) -> KernelId:
    """The name in a bundle of the kernel that `factory` makes from `arguments`."""
    given = (f"{key}={spec_text(arguments[key])}" for key in sorted(arguments))
    return KernelId.of(factory.module, factory.name, ", ".join(given))


def spec_of_param(param: Param) -> Spec:
    """A variant's parameter without what its rung added."""

    def spec(leaf: ParamLeaf) -> SpecLeaf:
        if not isinstance(leaf, Array):
            return leaf
        fixed = [stride.value for stride in leaf.strides]
        contiguous = max((axis for axis, s in enumerate(fixed) if s == 1), default=len(fixed) - 1)
        shape = tuple(Dim(extent.value) for extent in leaf.shape)
        return ArraySpec(leaf.dtype, shape, tuple(fixed), contiguous, leaf.is_list, leaf.wide)

    return map_leaves(param, spec)


def constant_data(constant: Spec) -> Data:
    if isinstance(constant, Group):
        return _group(constant, [constant_data(item) for item in constant.items])
    assert isinstance(constant, Constant)
    if constant.kind in ("dtype", "enum", "function"):
        return {constant.kind: constant.text}
    if constant.text.startswith("nan(") and constant.kind == "float":
        return float("nan")  # TOML cannot spell a payload
    return {"none": True} if constant.kind == "none" else constant.value()


def hint_data(value: HintValue) -> Data:
    if isinstance(value, tuple):
        return {arch: hint_data(number) for arch, number in value}
    return {"none": True} if value is None else value


def _axes(axes: Mapping[str, Axis[T]], spell: Callable[[T], Data]) -> dict[str, Data]:
    lists = {name: [spell(value) for value in axis.values] for name, axis in axes.items()}
    return {name: values if values[1:] else values[0] for name, values in lists.items()}


def _group(group: Group[SpecLeaf], items: list[Data]) -> Data:
    if group.cls:
        return {"dataclass": group.cls, "fields": dict(zip(group.fields, items, strict=True))}
    return {"tuple": items}


def _argument(spec: Spec) -> Data:
    if isinstance(spec, Scalar):
        return spec.dtype + (f" {lifted_text(spec.lifted)}" if spec.lifted else "")
    if isinstance(spec, Constant):
        return {"constant": constant_data(spec)}
    if isinstance(spec, ArraySpec):
        return _array(spec)
    items = [_argument(item) for item in spec.items]
    if not spec.cls and all(isinstance(item, str) for item in items):
        return f"tuple[{', '.join(map(str, items))}]"
    return _group(spec, items)


def _dim(dim: Dim) -> int | str:
    if dim.value is not None:
        return dim.value
    return f"{dim.divisor}n" if dim.divisor > 1 else ":"


def _array(spec: ArraySpec) -> Data:
    axes = []
    for axis, (extent, stride) in enumerate(zip(spec.shape, spec.strides, strict=True)):
        if axis == spec.contiguous and stride in (None, 1):
            implied = axis == len(spec.shape) - 1 and 1 not in spec.strides[:axis]
            stride = None if implied else 1
        text = str(_dim(extent))
        axes.append(text if stride is None else f"{text.strip(':')}::{stride}")
    text = f"{spec.dtype}[{', '.join(axes)}]"
    table: dict[str, Data] = {"type": f"list[{text}]" if spec.is_list else text}
    if spec.wide:
        table["index"] = "int64"
    if spec.layout:
        table["layout"] = spec.layout
    if spec.seen is not None:
        strides = None if spec.seen.strides is None else [*map(_dim, spec.seen.strides)]
        seen = {"base": spec.seen.base, "distinct": spec.seen.distinct, "strides": strides}
        table["seen"] = {key: value for key, value in seen.items() if value is not None}
    return table if len(table) > 1 else table["type"]


def change_text(change: Change) -> str:
    where = f" for {grids_text(change.grids)}" if change.grids else ""
    return f"{change.why}; built with the hints {toml_value(dict(change.hints))}{where}"
