"""Turns the arguments of a call into source that makes others like them."""

import dataclasses
import enum
import math
import sys
from collections.abc import Iterable
from contextlib import suppress
from itertools import pairwise
from types import BuiltinFunctionType, FunctionType, SimpleNamespace
from typing import Any

from tilebuild.bundle.constants import constant_of, import_name
from tilebuild.bundle.identity import is_test_module
from tilebuild.record import importable
from tilebuild.widening.seen import Integers, Leaf, Plain, SeenArray, mention

Leaves = list[tuple[str, Leaf]]

_MOST_ITEMS, _MOST_READ = 64, 1 << 16
_LEAST_ADDRESS = 1 << 40

# By id, each object of the library with the arguments that it was made from.
made: dict[int, tuple[Any, list[tuple[str | None, Any]]]] = {}


class CannotRemake(Exception):
    pass


def described(name: str, value: Any, leaves: Leaves) -> str:
    """Its template. The leaves are added to `leaves`. Raises CannotRemake."""

    def listed(items: Iterable[tuple[str, str, Any]]) -> str:
        if len(items := [*items]) + len(leaves) > _MOST_ITEMS:
            raise CannotRemake(f"its argument {name} has too many items")
        return ", ".join(start + described(own, item, leaves) for start, own, item in items)

    def call(cls: type, pairs: Iterable[tuple[str | None, Any]]) -> str:
        items = ((f"{key}=" if key else "", key or name, item) for key, item in pairs)
        return f"{named(cls)}({listed(items)})"

    kind = type(value)
    if leaf := _array(value) or _plain(value):
        leaves.append((name, leaf))
        return "{}"
    if id(value) in made and made[id(value)][0]() is value:
        return call(kind, made[id(value)][1]) + _move_of(value, leaves)
    if isinstance(value, tuple) and hasattr(kind, "_fields"):
        return call(kind, zip(kind._fields, value, strict=True))
    if isinstance(value, tuple | list):
        text = listed(("", f"{name}_{index}", item) for index, item in enumerate(value))
        return f"[{text}]" if isinstance(value, list) else f"({text}{',' * (len(value) == 1)})"
    if kind is dict and all(type(key) is str and key.isidentifier() for key in value):
        return "{{" + listed((f'"{key}": ', key, item) for key, item in value.items()) + "}}"
    if kind is SimpleNamespace:
        return call(kind, vars(value).items())
    if dataclasses.is_dataclass(kind):
        fields = (field.name for field in dataclasses.fields(kind) if field.init)
        return call(kind, ((field, getattr(value, field)) for field in fields))
    raise CannotRemake(f"its argument {name} is a {kind.__qualname__}")


def named(thing: Any) -> str:
    module, name = thing.__module__, thing.__qualname__
    with suppress(ImportError, AttributeError):
        is_lasting = not (is_test_module(module) or importable.why_not_importable(module))
        if is_lasting and import_name(f"{module}:{name}") is thing:
            return mention(importable.known_as(module), name)
    raise CannotRemake(f"a script cannot import {module}:{name}")


def is_module(value: Any) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].nn.Module)


def _move_of(value: Any, leaves: Leaves) -> str:
    if (weight := next(value.parameters(), None) if is_module(value) else None) is None:
        return ""
    leaves.append(("weight_dtype", Plain(f"{mention('torch', '')}.{_dtype(weight)}")))
    return '.to("cuda", {})'


def _plain(value: Any) -> Plain | None:
    kind, library = type(value), type(value).__module__.partition(".")[0]
    if library == "numpy" and getattr(value, "ndim", None) == 0 and hasattr(value, "item"):
        return _plain(value.item())
    if kind is float and not math.isfinite(value):
        return Plain(f'float("{value}")')
    if kind in (int, float):
        return Plain(repr(value), value)
    if kind is str:
        return Plain(
            f'"{value}"' if repr(value)[1:-1] == value and '"' not in value else repr(value)
        )
    if kind is bool or value is None:
        return Plain(repr(value))
    if isinstance(value, enum.Enum):
        return Plain(f"{named(kind)}.{value.name}")
    if library == "torch" and kind.__name__ in ("dtype", "device"):
        text = f'device("{value.type}")' if kind.__name__ == "device" else str(value)[6:]
        return Plain(f"{mention('torch', '')}.{text}")
    if library == "numpy" and hasattr(value, "kind"):
        return Plain(f'{mention("numpy", "")}.dtype("{value}")')
    if hasattr(kind, "__cuda_stream__"):
        is_torchs = hasattr(value, "cuda_stream")
        own = ("torch", "current_stream") if is_torchs else ("cupy", "get_current_stream")
        return Plain(f"{mention(own[0], '')}.cuda.{own[1]}()")
    if isinstance(value, type | FunctionType | BuiltinFunctionType):
        return Plain(named(value))
    if (constant := constant_of(value)) and constant.kind == "dtype":
        return Plain(mention("cuda.tile", constant.text))
    return None


def _array(value: Any) -> SeenArray | None:
    torch, numpy = sys.modules.get("torch"), sys.modules.get("numpy")
    if (
        torch
        and type(value) in (torch.Tensor, torch.nn.Parameter)
        and value.layout == torch.strided
    ):
        size, address, strides = value.element_size(), value.data_ptr(), value.stride()
        maker, is_on_host = "tensor", not value.is_cuda
    elif (cupy := sys.modules.get("cupy")) and isinstance(value, cupy.ndarray):
        size, address = value.itemsize, value.data.ptr
        maker, is_on_host, strides = "array", False, [n // size for n in value.strides]
    elif numpy and isinstance(value, numpy.ndarray):
        size, address, maker, is_on_host, strides = value.itemsize, 0, "array", True, ()
    else:
        return None
    shape, dtype = tuple(value.shape), _dtype(value)
    layout = _layout(shape, strides, address % 16 // size) if strides and all(shape) else "None"
    integers = _integers(value) if dtype.startswith(("int", "uint", "bool")) else None
    grad = getattr(value, "requires_grad", False)
    return SeenArray(maker, is_on_host, dtype, shape, layout, grad, integers)


def _dtype(array: Any) -> str:
    return str(array.dtype).removeprefix("torch.")


def _layout(shape: tuple[int, ...], strides: Any, offset: int) -> str:
    """Of a gap or an offset it keeps only the roundness, which is all that a variant can know."""
    long = [axis for axis, extent in enumerate(shape) if extent > 1]
    stored = sorted((axis for axis in long if strides[axis]), key=lambda axis: -strides[axis])
    order, gaps = [*stored], {}
    for axis in (axis for axis in range(len(shape)) if axis not in long):
        order.insert(order.index(axis - 1) + 1 if axis - 1 in order else 0, axis)
    for outer, inner in pairwise(stored):
        if (gap := strides[outer] - strides[inner] * shape[inner]) > 0:
            gaps[inner] = min(gap & -gap, 16)
    step = strides[stored[-1]] if stored else 1
    given = {"gaps": gaps, "step": min(step, 2) * (step > 1), "offset": offset & -offset}
    rest = "".join(f", {key}={value}" for key, value in given.items() if value)
    return f"Layout({tuple(order)}{rest})" if rest or order != [*range(len(shape))] else "None"


def _integers(array: Any) -> Integers:
    values = [*map(int, array.reshape(-1)[:_MOST_READ].tolist())] or [0]
    negative = {value for value in values if value < 0}
    ignored = min(negative) if len(negative) == 1 else None
    values = [value for value in values if value != ignored] or [0]
    if min(values) >= _LEAST_ADDRESS:
        raise CannotRemake("one of its arrays seems to hold addresses")
    steps = [second - first for first, second in pairwise(values)] or [0]
    return Integers(min(values), max(values), sum(values), min(steps) >= 0, max(steps), ignored)
