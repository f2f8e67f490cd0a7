"""One value under `args`, `constants`, `factory` or `hints`."""

from collections.abc import Callable
from functools import partial
from typing import Any

from tilebuild.builder import names
from tilebuild.builder.document import Place, flag, one_of, table, text
from tilebuild.builder.typespec import MOST_NESTING, parse_dim, parse_type
from tilebuild.bundle.constants import Constant, constant_of
from tilebuild.bundle.dtypes import CONSTANT_DTYPES
from tilebuild.bundle.hints import HINT_VALUES, HintValue
from tilebuild.bundle.layouts import PINNABLE, ArraySpec, Seen
from tilebuild.bundle.model import Dim, Group, leaves, map_leaves

_GROUP_KEYS = ("tuple", "dataclass", "fields")
ARGUMENT_KEYS = ("type", "layout", "index", "seen", "constant", *_GROUP_KEYS)
CONSTANT_KEYS = ("dtype", "enum", "none", *_GROUP_KEYS)


def argument(value: Any, place: Place, depth: int = 0) -> Any:
    if isinstance(value, str):
        return parse_type(value, place)
    if not isinstance(value, dict):
        raise place.expected('a type such as "float32[:]" (values go under `constants`)', value)
    long = table(value, place, ARGUMENT_KEYS)
    if long.keys() == {"constant"}:
        return constant(long["constant"], place / "constant", depth)
    if "type" not in long or long.keys() & {"constant", *_GROUP_KEYS}:
        return _group(long, place, depth, argument, "type, tuple, dataclass with fields, constant")

    parsed = parse_type(text(long["type"], place / "type"), place)
    arrays = [leaf for leaf in leaves([parsed]) if isinstance(leaf, ArraySpec)]
    options: dict[str, Any] = {}
    if "layout" in long:
        options["layout"] = one_of("layout", PINNABLE)(long["layout"], place / "layout")
    if "index" in long:
        options["wide"] = names.dtype(long["index"], place / "index", ("int32", "int64")) == "int64"
    if "seen" in long:
        options["seen"] = _seen(long["seen"], place / "seen", {len(a.shape) for a in arrays})
    if options and not arrays:
        raise place.error("layout, index and seen apply to arrays only")
    return map_leaves(parsed, lambda x: x._replace(**options) if isinstance(x, ArraySpec) else x)


def constant(value: Any, place: Place, depth: int = 0, keys: Any = CONSTANT_KEYS) -> Any:
    if type(value) is int and not -(2**63) <= value < 2**64:
        raise place.expected("an integer of at most 64 bits", value)
    if isinstance(value, bool | int | float | str):
        return constant_of(value)
    if not isinstance(value, dict):
        raise place.expected("a number, a string or a table such as { tuple = [1, 2] }", value)
    long = table(value, place, keys)
    if long == {"none": True}:
        return Constant("none", "")
    if long.keys() == {"dtype"}:
        return Constant("dtype", names.dtype(long["dtype"], place / "dtype", CONSTANT_DTYPES))
    for kind in ("enum", "function"):
        if long.keys() == {kind}:
            return Constant(kind, names.qualified(long[kind], place / kind))
    forms = "none = true, dtype, enum, tuple, dataclass with fields"
    return _group(long, place, depth, partial(constant, keys=keys), forms)


def factory_argument(value: Any, place: Place) -> Any:
    return constant(value, place, keys=(*CONSTANT_KEYS, "function"))


def hint(name: str, value: Any, place: Place) -> HintValue:
    if isinstance(value, dict) and value != {"none": True}:
        targets = {
            key if key == "default" else names.arch(key, place): _hint_number(
                name, item, place / key
            )
            for key, item in table(value, place).items()
        }
        return tuple(sorted(targets.items()))
    return _hint_number(name, value, place)


def _hint_number(name: str, value: Any, place: Place) -> int | None:
    if value == {"none": True}:
        return None
    if type(value) is not int or value not in HINT_VALUES[name]:
        raise place.expected(f"one of {', '.join(map(str, HINT_VALUES[name]))}", value)
    return value


def _group(
    long: dict[str, Any], place: Place, depth: int, item: Callable[..., Any], forms: str
) -> Group:
    if depth >= MOST_NESTING:
        raise place.error(f"is nested more than {MOST_NESTING} deep")
    if long.keys() == {"tuple"}:
        if not isinstance(long["tuple"], list):
            raise (place / "tuple").expected("a list", long["tuple"])
        return Group(tuple(item(x, place / "tuple", depth + 1) for x in long["tuple"]))
    if long.keys() == {"dataclass", "fields"}:
        fields = table(long["fields"], place / "fields")
        items = tuple(item(x, place / "fields" / key, depth + 1) for key, x in fields.items())
        return Group(items, names.qualified(long["dataclass"], place / "dataclass"), tuple(fields))
    raise place.expected(f"a table with one of: {forms}", long)


def _seen(value: Any, place: Place, ranks: set[int]) -> Seen:
    seen = table(value, place, Seen._fields)
    if type(seen.get("base", 1)) is not int or seen.get("base", 1) not in (1, 16):
        raise (place / "base").expected("1 or 16", seen["base"])
    if "distinct" in seen:
        flag(seen["distinct"], place / "distinct")
    if "strides" in seen:
        given = seen["strides"] if isinstance(seen["strides"], list) else [None]
        strides = tuple(parse_dim(str(stride).strip()) for stride in given)
        if ranks - {len(strides)} or not all(isinstance(stride, Dim) for stride in strides):
            raise (place / "strides").expected('1, ":" or "8n" for each axis', seen["strides"])
        seen["strides"] = strides
    return Seen(**seen)
