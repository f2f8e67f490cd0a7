"""A digest of what the compiler would read of a kernel.

It covers the source text and, recursively, the globals, closure cells, module attributes and
defaults that the text names. It is the same under every Python version, and its encoding is part of
the bundle format.

Equal digests prove equal code only where all of that is *plain*: numbers, strings, dtypes,
containers of those, and functions that read nothing else. Python can hide state from the walk in
any other object, so there the front end has to be asked.
"""

import builtins
import dataclasses
import hashlib
import sys
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from enum import Enum
from functools import partial
from types import BuiltinFunctionType, FunctionType, MethodDescriptorType, MethodType, ModuleType
from types import SimpleNamespace as Namespace
from typing import Any, NamedTuple, cast

from tilebuild.bundle.constants import constant_of, name_of
from tilebuild.bundle.dtypes import foreign_dtype
from tilebuild.bundle.model import Annotation
from tilebuild.cutile import kernels as cutile
from tilebuild.cutile.guards import Guard, Guards
from tilebuild.cutile.source import source_of

# Their functions and classes depend on nothing but their arguments, so a name stands for them.
_PURE = {"builtins", "cmath", "contextlib", "dataclasses", "enum", "functools", "itertools"}
_PURE |= {"abc", "math", "operator", "_functools", "_operator", "typing"}
_IMPURE = {"__import__", "compile", "eval", "exec", "globals", "hash", "id", "input", "open"}
# What the standard library and cuda-tile add to the author's classes and functions.
_GENERATORS = {"collections", "dataclasses", "enum", "reprlib", "typing"}
_BOOKKEEPING = {"_abc_impl", "_field_defaults", "_fields", "_is_protocol", "_is_runtime_protocol"}
_NOT_THE_AUTHORS = ("__", "_cutile_", "_tilebuild_")

_REFLECTIVE = {"breakpoint", "delattr", "dir", "getattr", "hasattr", "locals", "setattr", "vars"}
_PLAIN = (bool, int, float, str, bytes, range, slice, tuple, list, dict, type(None), type(...))
_CONTAINERS = (tuple, list, set, frozenset, dict)


class Fingerprint(NamedTuple):
    digest: str | None
    why_none: str
    plain: bool
    guards: list[Guard]  # to check at each launch
    later_guards: list[Guard]  # to check for a new kernel object, or a new kind of call
    multiplies_matrices: bool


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
    walk, why = _Walk(), ""
    digest: str | None
    try:
        digest = hashlib.sha256((walk.encode(thing) + extra).encode(errors="replace")).hexdigest()
    except Exception as error:  # the walk reads source files, and runs properties
        digest, why = None, str(error)
    plain = walk.plain and digest is not None
    return Fingerprint(digest, why, plain, *walk.guards.split(), walk.multiplies)


def _is_pure(module: str | None) -> bool:
    return module in _PURE or f"{module}.".startswith("cuda.tile.")


class _Walk:
    def __init__(self) -> None:
        self.guards = Guards()
        self.plain = True
        self.multiplies = False
        self._met: dict[Any, int] = {}

    def encode(self, value: Any) -> str:
        self.plain &= _is_plain(value)
        with self.guards.inside_container() if type(value) in _CONTAINERS else nullcontext():
            return self._encode(value)

    def _encode(self, value: Any) -> str:
        kind = type(value)
        if isinstance(value, Enum):
            return f"{self.encode(kind)}.{value.name}={self.encode(value.value)}"
        if constant := constant_of(value):
            return f"{constant.kind}:{constant.text!r}"
        if kind in (bytes, range, complex) or value is Ellipsis or value is NotImplemented:
            return repr(value)
        if kind in (list, set, dict):
            self.guards.same(value, ..., tuple(value))
        if kind in (tuple, list):
            return f"{kind.__name__}({','.join(map(self.encode, value))})"
        if isinstance(value, tuple) and hasattr(kind, "_fields"):
            return f"{self.encode(kind)}{self.encode(tuple(value))}"
        if kind in (set, frozenset):
            # A set's own order depends on the process, and this walk's numbering on the order.
            return f"set{self.encode(tuple(sorted(value, key=lambda item: _Walk().encode(item))))}"
        if kind is dict:
            items = tuple((key, self.guards.same(value, key, item)) for key, item in value.items())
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
            fields = [
                self.guards.attribute(value, field.name) for field in dataclasses.fields(value)
            ]
            return f"{self.encode(kind)}{self.encode(tuple(fields))}"
        name = getattr(value, "__name__", None) or f"an object of type {kind.__qualname__}"
        raise _Opaque(f"it reads {name}, whose value cannot be recorded")

    def _definition(self, value: FunctionType | type) -> str:
        if isinstance(value, FunctionType):
            value = cutile.unwrap_helper(value)
        home = _home(value) if type(value) is FunctionType else None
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
        source = source_of(function)
        self.multiplies |= source.multiplies_matrices
        self.plain &= not source.introspects and not hasattr(function, "__wrapped__")
        for name in "__code__", "__defaults__", "__kwdefaults__":
            self.guards.rare(function, name, getattr(function, name))
        own = [name for name in vars(function) if not name.startswith(_NOT_THE_AUTHORS)]
        own += [name for name in ("__defaults__", "__kwdefaults__") if getattr(function, name)]
        attributes = self.encode(
            tuple((name, self.guards.attribute(function, name)) for name in own)
        )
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
                    self.guards.attribute(cls, name)
                    members.append((name, member))
            elif not _is_generated(cls, name, function):
                self.guards.attribute(cls, name)
                members.append((name, member))
        return f"class({cls.__qualname__},{self.encode((bases, (*fields.items(),), (*members,)))})"

    def _read(self, function: FunctionType, chain: tuple[str, ...]) -> str:
        name, *attributes = chain
        code = function.__code__
        try:
            if name in code.co_freevars and function.__closure__:
                cell = function.__closure__[code.co_freevars.index(name)]
                value = self.guards.attribute(cell, "cell_contents")
            elif name in function.__globals__:
                value = function.__globals__[name]
                if isinstance(value, ModuleType) and _is_pure(value.__name__):
                    self.guards.rare(function.__globals__, name, value)
                else:
                    self.guards.same(function.__globals__, name, value)
            else:
                self.guards.rare(function.__globals__, name)
                value = vars(builtins)[name]
            for index, attribute in enumerate(attributes):
                if isinstance(value, ModuleType) and _is_pure(value.__name__):
                    if value.__name__ != "builtins":
                        self._check_original(value, attributes[index:])
                        return ".".join([value.__name__, *attributes[index:]])
                elif not isinstance(value, ModuleType | type | FunctionType):
                    break  # the whole object is encoded, so its methods' inputs are too
                if isinstance(value, type):
                    self.plain &= _is_original(value)
                else:  # a module's __getattr__ may give anything
                    stored = type(value) in (ModuleType, FunctionType) and attribute in vars(value)
                    self.plain &= stored
                value = self.guards.attribute(value, attribute)
        except (KeyError, AttributeError, ValueError):
            return "undefined"  # legal in a branch that the compiler does not take
        return self.encode(value)

    def _check_original(self, module: ModuleType, names: list[str]) -> None:
        """A pure module's attribute is encoded by its name, so it must not be a replacement."""
        value: Any = module
        for name in names:
            if not isinstance(value, ModuleType):
                return
            if name not in vars(value):
                self.plain &= not hasattr(value, name)
                return self.guards.rare(vars(value), name)
            self.guards.rare(vars(value), name, value := vars(value)[name])
            own_name = getattr(value, "__name__", None) or getattr(value, "name", name)
            is_constant = module.__name__ == "math" and type(value) is float
            self.plain &= own_name.rpartition(".")[2] == name and (
                is_constant or isinstance(value, ModuleType) or _is_original(value)
            )


def _is_plain(value: Any) -> bool:
    if type(value) is FunctionType:  # the walk looks into those that are not original
        return _is_original(value) or not _is_pure(_home(value))
    return type(value) in _PLAIN or foreign_dtype(value) is not None or _is_original(value)


def _is_original(value: Any) -> bool:
    """Whether it is a function, class, enum member or dtype that a pure module itself defines."""
    if isinstance(value, FunctionType):
        return _is_pure(_home(value)) and "<" not in value.__qualname__
    if isinstance(value, BuiltinFunctionType):
        return _is_pure(value.__module__) and value.__name__ not in _REFLECTIVE
    if not isinstance(value, type):
        return type(value).__module__.startswith("cuda.tile") and _is_original(type(value))
    # A class can claim any module, as those that `type` or `abc` make do.
    home = sys.modules.get(value.__module__)
    return _is_pure(value.__module__) and getattr(home, value.__name__, None) is value


def _home(function: FunctionType) -> str | None:
    """Its `__module__` may be copied from a function that it wraps; its globals are its own."""
    return cast(str | None, cutile.unwrap_helper(function).__globals__.get("__name__"))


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
    if name == "__annotate_func__":  # Python 3.14 keeps a class's annotations in it
        return True
    home = function.__globals__.get("__name__")
    return home in _GENERATORS or function.__code__.co_filename == "<string>"


def _is_special(name: str) -> bool:
    return name.startswith("_") and name.endswith("_") or name in _BOOKKEEPING
