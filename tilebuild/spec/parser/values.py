"""Parses one value under `args`, `constants`, `factory` or `hints`."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

from tilebuild.bundle.constants import Constant, constant_of
from tilebuild.bundle.dtypes import CONSTANT_DTYPES
from tilebuild.bundle.hints import HINT_VALUES, HintValue
from tilebuild.bundle.model import Group, Value, map_leaves
from tilebuild.spec.keys import ARGUMENT_KEYS, CONSTANT_KEYS, FACTORY_KEYS, SEEN_KEYS, Keys
from tilebuild.spec.model import ArraySpec, Seen, Spec, SpecLeaf
from tilebuild.spec.parser import names
from tilebuild.spec.parser.document import flag, one_of, table, text
from tilebuild.spec.parser.types import MOST_NESTING, parse_dim, parse_type
from tilebuild.spec.place import Place
from tilebuild.spec.rungs import PINNABLE, arrays_in

T = TypeVar("T")

_ARRAY_KEYS = {"type", "layout", "index", "seen"}


def argument(value: object, place: Place, depth: int = 0) -> Spec:
    if isinstance(value, str):
        return parse_type(value, place)
    if not isinstance(value, dict):
        raise place.expected('a type such as "float32[:]" (values go under `constants`)', value)
    long = table(value, place, ARGUMENT_KEYS)
    if long.keys() == {"constant"}:
        return constant(long["constant"], place / "constant", depth)
    if "type" not in long or long.keys() - _ARRAY_KEYS:
        return _group(long, place, depth, argument, "type, tuple, dataclass with fields, constant")

    parsed = parse_type(text(long["type"], place / "type"), place)
    ranks = {len(array.shape) for array in arrays_in([parsed])}
    layout = (
        one_of("layout", PINNABLE)(long["layout"], place / "layout") if "layout" in long else None
    )
    wide = names.dtype(long.get("index", "int32"), place / "index", ("int32", "int64")) == "int64"
    seen = _seen(long["seen"], place / "seen", ranks) if "seen" in long else None
    if len(long) > 1 and not ranks:
        raise place.error("layout, index and seen apply to arrays only")

    def with_options(leaf: SpecLeaf) -> SpecLeaf:
        if isinstance(leaf, ArraySpec):
            return leaf._replace(layout=layout, wide=wide, seen=seen)
        return leaf

    return map_leaves(parsed, with_options)


def constant(value: object, place: Place, depth: int = 0, keys: Keys = CONSTANT_KEYS) -> Value:
    if type(value) is int and not -(2**63) <= value < 2**64:
        raise place.expected("an integer of at most 64 bits", value)
    if plain := constant_of(value):
        return plain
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


def factory_argument(value: object, place: Place) -> Value:
    return constant(value, place, keys=FACTORY_KEYS)


def hint(name: str, value: object, place: Place) -> HintValue:
    if isinstance(value, dict) and value != {"none": True}:
        targets = {
            key if key == "default" else names.arch(key, place): _hint_number(
                name, item, place / key
            )
            for key, item in table(value, place).items()
        }
        return tuple(sorted(targets.items()))
    return _hint_number(name, value, place)


def _hint_number(name: str, value: object, place: Place) -> int | None:
    if value == {"none": True}:
        return None
    if type(value) is not int or value not in HINT_VALUES[name]:
        raise place.expected(f"one of {', '.join(map(str, HINT_VALUES[name]))}", value)
    return value


def _group(
    long: dict[str, object],
    place: Place,
    depth: int,
    item: Callable[[object, Place, int], T | Group[T]],
    forms: str,
) -> Group[T]:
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


def _seen(value: object, place: Place, ranks: set[int]) -> Seen:
    seen = table(value, place, SEEN_KEYS)
    base, given, strides = seen.get("base"), seen.get("strides"), None
    if base is not None and (type(base) is not int or base not in (1, 16)):
        raise (place / "base").expected("1 or 16", base)
    distinct = flag(seen["distinct"], place / "distinct") if "distinct" in seen else None
    if given is not None:
        dims = [parse_dim(str(x).strip()) for x in given] if isinstance(given, list) else [None]
        if ranks - {len(dims)} or None in dims:
            raise (place / "strides").expected('1, ":" or "8n" for each axis', given)
        strides = tuple(filter(None, dims))
    return Seen(base=base, distinct=distinct, strides=strides)
