"""A digest of all that the compiler would read of a kernel.

It covers the source text and, recursively, the globals, closure cells, module attributes and
defaults that the text names. It is the same under every Python version. A value that cannot be
encoded for certain leaves the kernel without a fingerprint, and such a kernel matches nothing.
"""

import builtins
import dataclasses
import hashlib
from collections.abc import Iterable, Iterator
from enum import Enum
from functools import partial
from types import BuiltinFunctionType, FunctionType, MethodDescriptorType, MethodType, ModuleType
from types import SimpleNamespace as Namespace
from typing import Any, NamedTuple

from tilebuild.bundle.constants import constant_of, name_of
from tilebuild.bundle.model import Annotation
from tilebuild.cutile import kernels as cutile
from tilebuild.cutile.source import source_of

# Their functions and classes depend on nothing but their arguments, so a name stands for them.
_PURE = {"builtins", "cmath", "contextlib", "dataclasses", "enum", "functools", "itertools"}
_PURE |= {"abc", "math", "operator", "_functools", "_operator", "typing"}
_IMPURE = {"__import__", "compile", "eval", "exec", "globals", "hash", "id", "input", "open"}
# What the standard library and cuda-tile add to the author's classes and functions.
_GENERATORS = {"collections", "dataclasses", "enum", "reprlib", "typing"}
_BOOKKEEPING = {"_abc_impl", "_field_defaults", "_fields", "_is_protocol", "_is_runtime_protocol"}
_NOT_THE_AUTHORS = ("__", "_cutile_", "_tilebuild_")

# (owner, name, value): the fingerprint holds while owner[name], or owner.name, is that value.
# With Ellipsis for the name, it holds while the owner iterates over the objects in that tuple.
Guard = tuple[Any, Any, Any]


class Fingerprint(NamedTuple):
    digest: str | None
    why_none: str = ""
    guards: tuple[Guard, ...] = ()
    multiplies_matrices: bool = False


class _Opaque(Exception):
    pass


def of_kernel(kernel: Any) -> Fingerprint:
    return _take(cutile.function_of(kernel), _annotations(cutile.parameters_of(kernel).values()))


def of_class(cls: type) -> Fingerprint:
    return _take(cls, "")


def _annotations(notes: Iterable[Annotation]) -> str:
    texts = (
        f"[{note.constant}, {note.wide}, {list(note.static_shape)}, {list(note.static_strides)}, "
        f"{_annotations(note.items)}]"
        for note in notes
    )
    return f"[{', '.join(texts)}]"


def _take(thing: Any, extra: str) -> Fingerprint:
    walk = _Walk()
    try:
        digest = hashlib.sha256((walk.encode(thing) + extra).encode(errors="replace")).hexdigest()
    except (_Opaque, OSError, RecursionError) as error:
        return Fingerprint(None, str(error), tuple(walk.guards.values()), walk.multiplies)
    return Fingerprint(digest, "", tuple(walk.guards.values()), walk.multiplies)


def _is_pure(module: str | None) -> bool:
    return module in _PURE or f"{module}.".startswith("cuda.tile.")


class _Walk:
    def __init__(self) -> None:
        self.guards: dict[tuple[int, Any], Guard] = {}
        self.multiplies = False
        self._met: dict[Any, int] = {}

    def encode(self, value: Any) -> str:
        kind = type(value)
        if isinstance(value, Enum):
            return f"{self.encode(kind)}.{value.name}={self.encode(value.value)}"
        if constant := constant_of(value):
            return f"{constant.kind}:{constant.text!r}"
        if kind in (bytes, range, complex) or value is Ellipsis or value is NotImplemented:
            return repr(value)
        if kind in (list, set, dict):
            self._guard(value, ..., tuple(value))
        if kind in (tuple, list):
            return f"{kind.__name__}({','.join(map(self.encode, value))})"
        if isinstance(value, tuple) and hasattr(kind, "_fields"):
            return f"{self.encode(kind)}{self.encode(tuple(value))}"
        if kind in (set, frozenset):
            # A set's own order depends on the process, and this walk's numbering on the order.
            return f"set{self.encode(tuple(sorted(value, key=lambda item: _Walk().encode(item))))}"
        if kind is dict:
            items = tuple((key, self._guard(value, key, item)) for key, item in value.items())
            return f"dict{self.encode(items)}"
        if kind is slice:
            return f"slice{self.encode((value.start, value.stop, value.step))}"
        if kind is Namespace:
            return f"namespace{self.encode(vars(value))}"
        if kind is partial:
            return f"partial{self.encode((value.func, value.args, value.keywords))}"
        if kind in (staticmethod, classmethod):
            return f"{kind.__name__}({self.encode(value.__func__)})"
        if kind is MethodType:
            return f"method{self.encode((value.__func__, value.__self__))}"
        if kind is property:
            return f"property({self.encode(value.fget)})"
        if isinstance(value, ModuleType) and _is_pure(value.__name__):
            return f"module:{value.__name__}"
        if isinstance(value, FunctionType | type):
            return self._definition(value)
        if isinstance(value, BuiltinFunctionType | MethodDescriptorType):
            owner = getattr(value, "__objclass__", value)
            if _is_pure(owner.__module__) and value.__name__ not in _IMPURE:
                return f"builtin:{owner.__module__.lstrip('_').split('.')[0]}.{value.__qualname__}"
        elif dataclasses.is_dataclass(value):
            fields = [self._attribute(value, field.name) for field in dataclasses.fields(value)]
            return f"{self.encode(kind)}{self.encode(tuple(fields))}"
        name = getattr(value, "__name__", None) or f"an object of type {kind.__qualname__}"
        raise _Opaque(f"it reads {name}, whose value cannot be recorded")

    def _definition(self, value: FunctionType | type) -> str:
        if isinstance(value, FunctionType):
            value = cutile.unwrap_helper(value)
        # A function's __module__ may be copied from one that it wraps; its globals are its own.
        home = value.__globals__.get("__name__") if type(value) is FunctionType else None
        if home == "contextlib" and hasattr(value, "__wrapped__"):
            return f"contextmanager({self.encode(value.__wrapped__)})"
        if _is_pure(home or value.__module__):
            if home in _PURE and getattr(value, "__closure__", None):
                raise _Opaque(f"it reads {value.__name__}, which {home} has wrapped")
            return name_of(value)
        if value in self._met:
            return f"#{self._met[value]}"
        self._met[value] = len(self._met)
        return self._function(value) if isinstance(value, FunctionType) else self._class(value)

    def _function(self, function: FunctionType) -> str:
        source = source_of(function.__code__)
        self.multiplies |= source.multiplies_matrices
        own = [name for name in vars(function) if not name.startswith(_NOT_THE_AUTHORS)]
        own += [name for name in ("__defaults__", "__kwdefaults__") if getattr(function, name)]
        attributes = self.encode(tuple((name, self._attribute(function, name)) for name in own))
        reads = ",".join(f"{'.'.join(read)}={self._read(function, read)}" for read in source.reads)
        return f"def({source.digest},{cutile.runs_at_compile_time(function)},{attributes},{reads})"

    def _class(self, cls: type) -> str:
        """Its bases, its fields, and the members that its author wrote."""
        if not cls.__flags__ & 1 << 9:  # Py_TPFLAGS_HEAPTYPE
            raise _Opaque(f"it reads {name_of(cls)}, which has no source")
        bases = tuple(base for base in cls.__bases__ if not _is_pure(base.__module__))
        fields = dict(_fields(cls))
        members = []
        for name, member in sorted(vars(cls).items()):
            function = getattr(member, "__func__", None) or getattr(member, "fget", member)
            if not isinstance(function, FunctionType):
                if not _is_special(name) and name not in fields:
                    self._attribute(cls, name)
                    members.append((name, member))
            elif not _is_generated(cls, name, function):
                self._attribute(cls, name)
                members.append((name, member))
        return f"class({cls.__qualname__},{self.encode((bases, (*fields.items(),), (*members,)))})"

    def _read(self, function: FunctionType, chain: tuple[str, ...]) -> str:
        name, *attributes = chain
        code = function.__code__
        try:
            if name in code.co_freevars and function.__closure__:
                cell = function.__closure__[code.co_freevars.index(name)]
                value = self._attribute(cell, "cell_contents")
            elif name in function.__globals__:
                value = self._guard(function.__globals__, name, function.__globals__[name])
            else:
                value = vars(builtins)[name]
            for place, attribute in enumerate(attributes):
                if isinstance(value, ModuleType) and _is_pure(value.__name__):
                    if value.__name__ != "builtins":
                        return ".".join([value.__name__, *attributes[place:]])
                elif not isinstance(value, ModuleType | type | FunctionType):
                    break  # the whole object is encoded, so its methods' inputs are too
                value = self._attribute(value, attribute)
        except (KeyError, AttributeError, ValueError):
            return "undefined"  # legal in a branch that the compiler does not take
        return self.encode(value)

    def _attribute(self, owner: Any, name: str) -> Any:
        value = getattr(owner, name)
        if getattr(owner, name) is value:  # not so for a bound method or a computed value
            self._guard(owner, name, value)
        return value

    def _guard(self, owner: Any, name: Any, value: Any) -> Any:
        if not (isinstance(value, ModuleType) and _is_pure(value.__name__)):
            self.guards[id(owner), name] = (owner, name, value)
        return value


def _fields(cls: Any) -> Iterator[tuple[str, Any]]:
    """What defines each member of an enum, or each field of a dataclass or a named tuple."""
    if issubclass(cls, Enum):
        for name, member in cls.__members__.items():
            extra = (pair for pair in vars(member).items() if not _is_special(pair[0]))
            yield name, (member.value, *extra)
    elif dataclasses.is_dataclass(cls):
        options = vars(cls).get("__dataclass_params__")
        yield "", tuple(getattr(options, name, None) for name in ("init", "eq", "order", "frozen"))
        for field in dataclasses.fields(cls):
            given = (
                x for x in (field.default, field.default_factory) if x is not dataclasses.MISSING
            )
            yield field.name, (field.init, field.kw_only, field.compare, *given)
    elif issubclass(cls, tuple):
        for name in getattr(cls, "_fields", ()):
            yield name, getattr(cls, "_field_defaults", {}).get(name, ...)


def _is_generated(cls: type, name: str, function: FunctionType) -> bool:
    if issubclass(cls, Enum) and "new" in name and _is_special(name):
        return True  # it has done its work, which shows in the members
    home = function.__globals__.get("__name__")
    return home in _GENERATORS or function.__code__.co_filename == "<string>"


def _is_special(name: str) -> bool:
    return name.startswith("_") and name.endswith("_") or name in _BOOKKEEPING
