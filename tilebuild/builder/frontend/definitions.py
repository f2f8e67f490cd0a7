"""Between the names in tile.toml and the enums, dataclasses and functions that they name."""

import dataclasses
import re
from enum import Enum, Flag
from typing import Any

from tilebuild.builder.frontend.importing import import_module
from tilebuild.builder.frontend.messages import Definition
from tilebuild.bundle.constants import Constant, constant_of, enum_member, field_names, name_of
from tilebuild.bundle.model import Group, Value
from tilebuild.cutile.recognizing import fingerprint
from tilebuild.errors import ConfigError, choices


def lookup(name: str) -> Any:
    module, _, path = name.partition(":")
    thing: Any = import_module(module)
    for step in path.split("."):
        if not hasattr(thing, step):
            valid = getattr(thing, "__members__", None) or [n for n in dir(thing) if n[0] != "_"]
            raise ConfigError(f"{name} does not exist; for {step!r}, {choices(step, valid)}")
        thing = getattr(thing, step)
    return thing


def define(kind: str, name: str) -> Definition:
    owner, _, members = name.rpartition(".")
    if kind == "enum" and ":" in owner and re.search(r"\||^[0-9]", members):
        thing = _flags(owner, members)
    else:
        thing = lookup(name)
    if kind == "enum" and isinstance(thing, Enum):
        cls = type(thing)
        member = constant_of(thing)
        assert member is not None
        return _of_class(member, cls)
    if kind == "function" and callable(thing):
        return Definition(Constant(kind, name), {})
    if kind == "dataclass" and isinstance(thing, type) and dataclasses.is_dataclass(thing):
        group: Group[Constant] = Group((), name_of(thing), field_names(thing))
        return _of_class(group, thing)
    wanted = "member of an enum" if kind == "enum" else kind
    raise ConfigError(f"{name} is {thing!r}, which is no {wanted}")


def _of_class(canonical: Value, cls: type) -> Definition:
    found = fingerprint.of_class(cls)
    digests = {name_of(cls): found.digest}
    return Definition(canonical, digests, found.plain, found.reads_strides, found.enums)


def _flags(owner: str, members: str) -> Any:
    cls = lookup(owner)
    if not (isinstance(cls, type) and issubclass(cls, Flag)):
        raise ConfigError(f"{owner} is no enum.Flag, so its members cannot be joined or numbered")
    try:
        return enum_member(cls, members)
    except (AttributeError, ValueError) as error:
        raise ConfigError(f"{owner} has no flags {members}: {error}") from None
