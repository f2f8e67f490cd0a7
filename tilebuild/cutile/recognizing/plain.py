"""Which Python objects hide nothing from a fingerprint."""

import dataclasses
import sys
from enum import Enum, EnumType
from types import BuiltinFunctionType, FunctionType
from typing import Any, cast

from tilebuild.bundle.dtypes import foreign_dtype
from tilebuild.cutile import kernels as cutile

# Their functions and classes depend on nothing but their arguments, so a name stands for them.
PURE = {"builtins", "cmath", "contextlib", "dataclasses", "enum", "functools", "itertools"}
PURE |= {"abc", "math", "operator", "_functools", "_operator", "typing"}

_REFLECTIVE = {"breakpoint", "delattr", "dir", "getattr", "hasattr", "locals", "setattr", "vars"}
_REFLECTIVE |= {"fields", "get_type_hints"}
_PLAIN = (bool, int, float, str, bytes, range, slice, tuple, list, dict, type(None), type(...))
_PLAIN += (property, staticmethod, classmethod)  # type: ignore[assignment]
# What the standard library adds to the author's classes, and to enums and their members.
_BOOKKEEPING = {"_abc_impl", "_field_defaults", "_fields", "_is_protocol", "_is_runtime_protocol"}
_OF_ENUMS = {"_value_", "_name_", "__objclass__", "_sort_order_", "_inverted_", "_boundary_"}
_OF_ENUMS |= {"_generate_next_value_", "_new_member_", "_use_args_", "_member_names_"}
_OF_ENUMS |= {"_member_map_", "_value2member_map_", "_member_type_", "_value_repr_"}
_OF_ENUMS |= {"_hashable_values_", "_unhashable_values_", "_unhashable_values_map_"}
_OF_ENUMS |= {"_flag_mask_", "_singles_mask_", "_all_bits_", "_iter_member_"}


def is_pure(module: str | None) -> bool:
    return module in PURE or f"{module}.".startswith("cuda.tile.")


def is_plain(value: Any) -> bool:
    if type(value) is FunctionType:  # the walk looks into those that are not original
        return is_original(value) or not is_pure(home_of(value))
    if type(value) in _PLAIN or foreign_dtype(value) is not None or is_original(value):
        return True
    return _is_simple_class(value) if isinstance(value, type) else has_simple_class(value)


def has_simple_class(value: Any) -> bool:
    """Whether it is an enum member or a dataclass instance that holds nothing but its fields."""
    if not _is_simple_class(type(value)):
        return False
    if isinstance(value, Enum):
        return vars(value).keys() <= _OF_ENUMS
    return getattr(value, "__dict__", {}).keys() <= {f.name for f in dataclasses.fields(value)}


def _is_simple_class(cls: type) -> bool:
    """An enum or a dataclass of which the walk records all. It skips names such as `_x_`."""
    if type(cls) is not EnumType and not (type(cls) is type and dataclasses.is_dataclass(cls)):
        return False
    skipped = {name for name in vars(cls) if is_special(name) and not name.startswith("__")}
    members = vars(cls).get("_member_map_", {}).values()
    return skipped <= _OF_ENUMS and all(vars(member).keys() <= _OF_ENUMS for member in members)


def is_original(value: Any) -> bool:
    """Whether it is a function, class, enum member or dtype that a pure module itself defines."""
    if isinstance(value, FunctionType):
        is_named = "<" not in value.__qualname__
        return is_pure(home_of(value)) and is_named and not is_reflective(value)
    if isinstance(value, BuiltinFunctionType):
        return is_pure(value.__module__) and not is_reflective(value)
    if not isinstance(value, type):
        return type(value).__module__.startswith("cuda.tile") and is_original(type(value))
    # A class can claim any module, as those that `type` or `abc` make do.
    home = sys.modules.get(value.__module__)
    return is_pure(value.__module__) and getattr(home, value.__name__, None) is value


def is_reflective(value: Any) -> bool:
    """Whether it is a function of the standard library that reads what the walk does not record."""
    is_function = type(value) in (FunctionType, BuiltinFunctionType)
    return is_function and value.__name__ in _REFLECTIVE and value.__module__ in PURE


def home_of(function: FunctionType) -> str | None:
    """Its `__module__` may be copied from a function that it wraps; its globals are its own."""
    return cast(str | None, cutile.unwrap_helper(function).__globals__.get("__name__"))


def is_special(name: str) -> bool:
    return name.startswith("_") and name.endswith("_") or name in _BOOKKEEPING
