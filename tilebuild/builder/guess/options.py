"""The first guess for a parameter, and the other things that it might be."""

from collections.abc import Iterator
from enum import Enum
from itertools import chain, repeat
from typing import Any, get_args

from tilebuild.bundle.constants import Constant, constant_of
from tilebuild.bundle.model import Annotation, Dim, Group, Scalar
from tilebuild.spec.model import ArraySpec, Spec

SIZE = 32
_SIZES = 1, 16, 64, 128, 2, 4, 8, 0, 256
_DTYPES = "int32", "float16", "float32", "bfloat16", "int64", "bool_", "uint8", "float8_e4m3fn"
_SCALARS: dict[Any, str] = {float: "float32", bool: "bool_", int: "int32"}
_FLOAT32 = Constant("dtype", "float32")


def constant(value: object) -> Constant:
    return constant_of(value) or _FLOAT32


def first(note: Annotation, hint: Any, is_scalar: bool, rank: int) -> Spec:
    """`hint` is the Python type in its annotation."""
    if note.items:
        items: Any = (first(item, kind, kind is None, rank) for item, kind in _items(note, hint))
        return Group(tuple(items))
    if note.constant and isinstance(hint, type) and issubclass(hint, Enum):
        return constant(next(iter(hint)))
    if note.constant:
        return constant({bool: False, float: 1.0, str: ""}.get(hint, SIZE))
    if hint in _SCALARS or is_scalar:
        return Scalar("int64" if note.wide else _SCALARS.get(hint, "int32"))
    return _array("float32", rank, note)


def others(spec: Spec, note: Annotation, hint: Any) -> Iterator[tuple[str, Spec]]:
    """Each with the word for what it changes."""
    if isinstance(spec, Constant):
        if hint is bool or spec.kind == "bool":
            yield "value", constant(not spec.value())
        elif spec.kind != "float":
            yield from (("value", constant(size)) for size in (SIZE, *_SIZES))
        if hint not in _SCALARS:
            yield from (("type", constant(value)) for value in (False, 1.0, _FLOAT32))
    elif isinstance(spec, ArraySpec):
        for rank in range(1, 6):
            yield "rank", _array(spec.dtype, rank, note)._replace(is_list=spec.is_list)
        yield from (("type", spec._replace(dtype=dtype)) for dtype in _DTYPES)
        yield "type", Scalar("int32")
        yield "type", spec._replace(is_list=not spec.is_list)
    elif isinstance(spec, Group):
        for index, (item, kind) in enumerate(_items(note, hint)):
            for what, other in others(spec.items[index], item, kind):
                items: Any = *spec.items[:index], other, *spec.items[index + 1 :]
                yield what, Group(items)
    elif isinstance(spec, Scalar) and hint not in _SCALARS:
        yield from (("type", Scalar(dtype)) for dtype in _SCALARS.values())
        yield "type", _array("float32", 1, note)


def _items(note: Annotation, hint: Any) -> list[tuple[Annotation, Any]]:
    hints = chain(get_args(hint), repeat(None))
    return [*zip(note.items, hints, strict=False)]


def _array(dtype: str, rank: int, note: Annotation) -> ArraySpec:
    static = (*note.static_shape, *note.static_strides)
    rank = max([rank, *(max(axis + 1, -axis) for axis in static)])

    def fixed(axes: tuple[int, ...]) -> list[int | None]:
        return [SIZE if {axis, axis - rank} & {*axes} else None for axis in range(rank)]

    shape, strides = map(Dim, fixed(note.static_shape)), fixed(note.static_strides)[:-1]
    return ArraySpec(dtype, tuple(shape), (*strides, None), rank - 1, wide=note.wide)
