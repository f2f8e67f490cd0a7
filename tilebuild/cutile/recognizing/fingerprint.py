"""A digest of what the compiler would read of a kernel.

It covers the source text and, recursively, the globals, closure cells, module attributes and
defaults that the text names. It is the same under every Python version, and its encoding is part of
the bundle format.

Equal digests prove equal code only where all of that is *plain*: numbers, strings, dtypes,
containers, enums and dataclasses of those, and functions that read nothing else. Python can hide
state from the walk in any other object, so there the front end has to be asked.
"""

import builtins
import dataclasses
import hashlib
import inspect
from collections.abc import Iterable, Iterator
from contextlib import nullcontext, suppress
from enum import Enum
from functools import partial
from types import (
    BuiltinFunctionType,
    FunctionType,
    MemberDescriptorType,
    MethodDescriptorType,
    MethodType,
    ModuleType,
)
from types import SimpleNamespace as Namespace
from typing import Any, NamedTuple

from tilebuild.bundle.constants import constant_of, name_of
from tilebuild.bundle.model import Annotation
from tilebuild.cutile import kernels as cutile
from tilebuild.cutile.recognizing.guards import Guard, Guards
from tilebuild.cutile.recognizing.plain import (
    PURE,
    has_simple_class,
    home_of,
    is_original,
    is_plain,
    is_pure,
    is_reflective,
    is_special,
)
from tilebuild.cutile.recognizing.source import source_of

_IMPURE = {"__import__", "compile", "eval", "exec", "globals", "hash", "id", "input", "open"}
# What the standard library and cuda-tile add to the author's classes and functions.
_GENERATORS = {"collections", "dataclasses", "enum", "reprlib", "typing"}
_NOT_THE_AUTHORS = ("__", "_cutile_", "_tilebuild_")

_HEAP_TYPE, _MOST_OBJECTS = 1 << 9, 256
_CUT = "\0"  # stands around the value of each number that the kernel itself closes over
_CONTAINERS = (tuple, list, set, frozenset, dict)


class Fingerprint(NamedTuple):
    digest: str | None
    why_none: str
    plain: bool
    guards: list[Guard]  # to check at each launch
    later_guards: list[Guard]  # to check for a new kernel object, or a new kind of call
    multiplies_matrices: bool
    reads_strides: bool  # some of its code names an array's `strides`
    watched: bool  # the guards would notice a change of anything that it reads
    classes: tuple[type, ...]  # the author's own that it reads
    # Each enum among those with its bases, as in `Mode(str, Enum)`, which decide what its members
    # equal. Released digests leave them out.
    enums: frozenset[str]
    packages: frozenset[str]  # the top-level ones whose source it reads
    files: frozenset[str]  # those that hold that source
    # The digest without the values of `closure_numbers`, if it is plain and has any. The kernels
    # that share it differ in nothing else.
    open_digest: str | None


class _Opaque(Exception):
    pass


def of_kernel(kernel: Any) -> Fingerprint:
    return _take(cutile.function_of(kernel), _annotations(cutile.parameters_of(kernel).values()))


def text_of(function: Any) -> str | None:
    """A digest of its own source alone."""
    with suppress(OSError, AttributeError):
        return source_of(inspect.unwrap(function)).digest[:16]
    return None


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
    walk = _Walk(thing)
    try:
        text = walk.encode(thing) + extra
    except RecursionError as error:
        text, walk.watched = walk.opaque(str(error)), False
    parts = text.split(_CUT)
    digest = None if walk.why_opaque else _sha256("".join(parts))
    classes = tuple(found for found in walk.met if isinstance(found, type))
    packages = frozenset(str(found.__module__).partition(".")[0] for found in walk.met)
    plain, guards = walk.plain and digest is not None, walk.guards.split()
    return Fingerprint(
        digest=digest,
        why_none=walk.why_opaque,
        plain=plain,
        guards=guards[0],
        later_guards=guards[1],
        multiplies_matrices=walk.multiplies,
        reads_strides=walk.reads_strides,
        watched=walk.watched,
        classes=classes,
        enums=frozenset(
            f"{cls.__name__}({', '.join(base.__name__ for base in cls.__bases__)})"
            for cls in classes
            if issubclass(cls, Enum)
        ),
        packages=packages,
        files=frozenset(f.__code__.co_filename for f in walk.met if isinstance(f, FunctionType)),
        open_digest=_sha256(_CUT.join(parts[::2])) if plain and parts[1:] else None,
    )


def _text_of(value: Any) -> str:
    return _Walk().encode(value)


def _sha256(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()


class _Walk:
    def __init__(self, root: object = None) -> None:
        self._root = root
        self.guards = Guards()
        self.plain = True
        self.multiplies = self.reads_strides = False
        self.watched, self.why_opaque = True, ""
        self.met: dict[Any, int] = {}
        self._objects: set[int] = set()

    def encode(self, value: Any) -> str:
        """Returns the text for a value.

        The walk goes on after a value that it cannot record, so that the others still get guards.
        """
        self.plain &= is_plain(value)
        self.watched &= not is_reflective(value)
        try:
            with self.guards.inside_container() if type(value) in _CONTAINERS else nullcontext():
                self._watch(value)
                return self._encode(value)
        except _Opaque as error:
            # Only an object that keeps all its state in attributes can be guarded.
            kind: Any = type(value)
            is_open = kind.__new__ is object.__new__ and kind.__flags__ & _HEAP_TYPE
            self.watched &= bool(is_open) and not hasattr(value, "__setitem__")
            return self.opaque(str(error))
        except RecursionError:
            raise
        except Exception as error:  # the walk reads source files, and runs properties
            self.watched = False
            return self.opaque(str(error) or type(error).__name__)

    def opaque(self, why: str) -> str:
        self.why_opaque = self.why_opaque or why
        return "opaque"

    def _watch(self, value: Any) -> None:
        """Guards what an object of the author's holds. That has no part in the digest."""
        if is_plain(value) and not has_simple_class(value) or id(value) in self._objects:
            return
        if isinstance(value, FunctionType | ModuleType | type) or is_original(value):
            return
        self._objects.add(id(value))
        space, apart = getattr(value, "__dict__", {}), _Walk()
        apart.guards, apart.met, apart._objects = self.guards, {**self.met}, self._objects
        self.guards.rare(space, ..., tuple(space))
        slots = (
            n
            for cls in type(value).__mro__
            for n, x in vars(cls).items()
            if type(x) is MemberDescriptorType
        )
        with self.guards.later():
            for name in (*space, *slots) if len(self._objects) <= _MOST_OBJECTS else ():
                if not is_special(name) and hasattr(value, name):
                    apart.encode(self.guards.attribute(value, name))
            if type(value).__flags__ & _HEAP_TYPE:
                apart.encode(type(value))
        self.reads_strides |= apart.reads_strides
        self.watched &= apart.watched and len(self._objects) <= _MOST_OBJECTS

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
        if isinstance(value, ModuleType) and is_pure(value.__name__):
            return f"module:{value.__name__}"
        if isinstance(value, FunctionType | type):
            return self._definition(value)
        if isinstance(value, BuiltinFunctionType | MethodDescriptorType):
            owner = getattr(value, "__objclass__", value)
            if is_pure(owner.__module__) and value.__name__ not in _IMPURE:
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
        home = home_of(value) if type(value) is FunctionType else None
        if home == "contextlib" and hasattr(value, "__wrapped__"):
            return f"contextmanager({self.encode(value.__wrapped__)})"
        if is_pure(home or value.__module__):
            if home in PURE and getattr(value, "__closure__", None):
                raise _Opaque(f"it reads {value.__name__}, which {home} has wrapped")
            return name_of(value)
        if value in self.met:
            return f"#{self.met[value]}"
        self.met[value] = len(self.met)
        return self._function(value) if isinstance(value, FunctionType) else self._class(value)

    def _function(self, function: FunctionType) -> str:
        source = source_of(function)
        self.multiplies |= source.multiplies_matrices
        self.reads_strides |= source.reads_strides
        self.watched &= not source.introspects
        self.plain &= not source.introspects and not hasattr(function, "__wrapped__")
        for name in "__code__", "__defaults__", "__kwdefaults__":
            self.guards.rare(function, name, getattr(function, name))
        own = [name for name in vars(function) if not name.startswith(_NOT_THE_AUTHORS)]
        own += [name for name in ("__defaults__", "__kwdefaults__") if getattr(function, name)]
        attributes = self.encode(
            tuple((name, self.guards.attribute(function, name)) for name in own)
        )
        read = {
            chain: self._annotation if chain in source.annotations else self._read
            for chain in source.reads
        }
        reads = ",".join(f"{'.'.join(chain)}={read[chain](function, chain)}" for chain in read)
        return f"def({source.digest},{cutile.runs_at_compile_time(function)},{attributes},{reads})"

    def _class(self, cls: type) -> str:
        """Its bases, its fields, and the members that its author wrote."""
        if not cls.__flags__ & _HEAP_TYPE:
            raise _Opaque(f"it reads {name_of(cls)}, which has no source")
        for view in vars(cls).keys(), vars(cls).values():
            self.guards.rare(view, ..., tuple(view))
        for field in getattr(cls, "__dataclass_fields__", {}).values():
            self.guards.rare(field.metadata, ..., tuple(field.metadata))
            if field.metadata:
                self.guards.computed(partial(dict, field.metadata), _text_of)
        bases = tuple(base for base in cls.__bases__ if not is_pure(base.__module__))
        fields = dict(_fields(cls))
        members = []
        for name, member in sorted(vars(cls).items()):
            function = getattr(member, "__func__", None) or getattr(member, "fget", member)
            if not isinstance(function, FunctionType):
                if not is_special(name) and name not in fields:
                    self.guards.attribute(cls, name)
                    members.append((name, member))
            elif not _is_generated(cls, name, function):
                self.guards.attribute(cls, name)
                members.append((name, member))
        return f"class({cls.__qualname__},{self.encode((bases, (*fields.items(),), (*members,)))})"

    def _annotation(self, function: FunctionType, chain: tuple[str, ...]) -> str:
        """The text for a name that only annotates a local variable.

        The front end ignores such a name. Release 0.2 recorded it where it could, so it is still
        recorded in the same way, or that release's fingerprints would no longer match.
        """
        apart = _Walk()
        apart.met = {**self.met}
        text = apart._read(function, chain)
        if apart.why_opaque:
            return "annotation"
        self.met = apart.met
        return text

    def _read(self, function: FunctionType, chain: tuple[str, ...]) -> str:
        name, *attributes = chain
        code = function.__code__
        try:
            if name in code.co_freevars and function.__closure__:
                cell = function.__closure__[code.co_freevars.index(name)]
                value = self.guards.attribute(cell, "cell_contents")
                if function is self._root and type(value) in (int, float):
                    kind, _, number = self.encode(value).partition(":")
                    return f"{kind}:{_CUT}{number}{_CUT}"
            elif name in function.__globals__:
                value = function.__globals__[name]
                if isinstance(value, ModuleType) and is_pure(value.__name__):
                    self.guards.rare(function.__globals__, name, value)
                else:
                    self.guards.same(function.__globals__, name, value)
            else:
                self.guards.rare(function.__globals__, name)
                value = vars(builtins)[name]
            for index, attribute in enumerate(attributes):
                if isinstance(value, ModuleType) and is_pure(value.__name__):
                    if value.__name__ != "builtins":
                        self._check_original(value, attributes[index:])
                        return ".".join([value.__name__, *attributes[index:]])
                elif not isinstance(value, ModuleType | type | FunctionType):
                    break  # the whole object is encoded, so its methods' inputs are too
                if isinstance(value, type):
                    self.plain &= is_plain(value)
                else:  # a module's __getattr__ may give anything
                    stored = type(value) in (ModuleType, FunctionType) and attribute in vars(value)
                    self.plain &= stored
                if type(value) is not FunctionType and attribute not in getattr(
                    value, "__dict__", ()
                ):
                    self.guards.computed(partial(getattr, value, attribute), _text_of)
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
            self.watched &= not is_reflective(value)
            own_name = getattr(value, "__name__", None) or getattr(value, "name", name)
            is_constant = module.__name__ == "math" and type(value) is float
            self.plain &= own_name.rpartition(".")[2] == name and (
                is_constant or isinstance(value, ModuleType) or is_original(value)
            )


def _fields(cls: Any) -> Iterator[tuple[str, Any]]:
    """What defines each member of an enum, or each field of a dataclass or a named tuple."""
    if issubclass(cls, Enum):
        for name, member in cls.__members__.items():
            extra = (pair for pair in vars(member).items() if not is_special(pair[0]))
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
    if issubclass(cls, Enum) and "new" in name and is_special(name):
        # An enum's `__new__` has already run, and its effect shows in the members.
        return True
    if name == "__annotate_func__":  # Python 3.14 keeps a class's annotations in it
        return True
    home = function.__globals__.get("__name__")
    return home in _GENERATORS or function.__code__.co_filename == "<string>"
