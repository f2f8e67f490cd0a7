"""Compile-time values in one canonical form, in which 1, 1.0, True, 0.0 and -0.0 all differ."""

import importlib
import struct
from enum import Enum
from functools import reduce
from operator import or_
from typing import Any, NamedTuple

from tilebuild.bundle.dtypes import foreign_dtype

_NANS = {0x7FF8 << 48: "nan", 0xFFF8 << 48: "-nan"}


class DType(NamedTuple):
    """A dtype constant that can be passed to `launch` where cuda-tile is not installed."""

    name: str


class Constant(NamedTuple):
    kind: str  # bool, int, float, str, none, dtype, enum; function, as a factory's argument
    text: str

    def word(self) -> int | None:
        """The 64 bits by which the C extension knows a number."""
        if self.kind == "float":
            return _bits(_float(self.text))
        return int(self.text) % 2**64 if self.kind == "int" else None

    def number(self) -> int | float | None:
        if self.kind == "float":
            return _float(self.text)
        return int(self.text) if self.kind == "int" else None

    def value(self) -> Any:
        match self.kind:
            case "bool":
                return self.text == "true"
            case "int":
                return int(self.text)
            case "float":
                return _float(self.text)
            case "dtype":
                return DType(self.text)
            case "function":
                return import_name(self.text)
            case "enum":
                cls, _, members = self.text.rpartition(".")
                return enum_member(import_name(cls), members)
        return self.text if self.kind == "str" else None


def constant_of(value: object) -> Constant | None:
    """The constant that ct.launch takes `value` for, if any. An IntEnum is its integer."""
    if isinstance(value, bool):
        return Constant("bool", "true" if value else "false")
    if isinstance(value, int):
        return Constant("int", int.__repr__(value))
    if isinstance(value, float):
        if value != value:
            return Constant("float", _NANS.get(_bits(value), f"nan({_bits(value):#x})"))
        return Constant("float", float.__repr__(value))
    if value is None:
        return Constant("none", "")
    if isinstance(value, Enum):
        return Constant("enum", f"{name_of(type(value))}.{value.name or value.value}")
    if type(value) is str:
        return Constant("str", value)
    dtype = foreign_dtype(value)
    return Constant("dtype", dtype) if dtype else None


def enum_member(cls: Any, names: str) -> Any:
    """`A`, or flags such as `A|B`. A number stands for bits that have no name, or for none."""
    parts = names.split("|")
    return reduce(or_, (cls(int(p, 0)) if p[:1].isdigit() else getattr(cls, p) for p in parts))


def name_of(thing: Any) -> str:
    """`module:qualified.name` of a class or function."""
    module = thing.__module__ or ""
    # Which private module of cuda-tile defines a public name differs between its releases.
    return f"{'cuda.tile' if module.startswith('cuda.tile.') else module}:{thing.__qualname__}"


def field_names(cls: type) -> tuple[str, ...]:
    from dataclasses import fields

    return tuple(field.name for field in fields(cls))


def import_name(name: str) -> Any:
    module, _, path = name.partition(":")
    return reduce(getattr, path.split("."), importlib.import_module(module))


def _float(text: str) -> float:
    if text.startswith("nan("):  # with a payload
        return float(struct.unpack("<d", struct.pack("<Q", int(text[4:-1], 16)))[0])
    return float(text)


def _bits(value: float) -> int:
    return int.from_bytes(struct.pack("<d", value), "little")
