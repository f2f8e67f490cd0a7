"""The numbers in a library's modules, at which its host code may change its mind."""

import re
import sys
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

_MOST_LITERALS, _LONGEST_ROW, _DEEPEST = 48, 8, 8
_COLLECTIONS = tuple, list, set, frozenset


class Literals(NamedTuple):
    numbers: frozenset[int] = frozenset()  # odd-looking ones, among which the thresholds are
    rows: frozenset[tuple[int, ...]] = frozenset()  # sizes that stand together, as in a table

    def __or__(self, other: "Literals") -> "Literals":
        return Literals(self.numbers | other.numbers, self.rows | other.rows)


def literals_of(module: str) -> Literals:
    """Of its functions and data, and of the data of the modules of its package that it holds."""
    space, package = getattr(sys.modules.get(module), "__dict__", {}), module.partition(".")[0]
    things = [value for name, value in [*space.items()] if not name.startswith("__")]
    for other in [thing for thing in things if type(thing) is ModuleType]:
        if other.__name__.partition(".")[0] == package:
            things += (
                x for name, x in [*vars(other).items()] if type(x) is dict and name[:2] != "__"
            )
    rows = {row for thing in things for row in _rows_in(thing, package, (), _DEEPEST)}
    numbers = sorted({n for row in rows for n in row if n > 8 and n & n - 1})[-_MOST_LITERALS:]
    return Literals(frozenset(numbers), frozenset(row for row in rows if len(row) <= _LONGEST_ROW))


def _rows_in(
    thing: Any, package: str, path: tuple[int, ...], depth: int
) -> Iterator[tuple[int, ...]]:
    """`path` has the sizes in the keys that lead to `thing`. It goes by type, and not by
    `isinstance`, which would wake a lazy proxy."""
    kind, inner = type(thing), list[tuple[tuple[int, ...], Any]]()
    if kind is int:
        yield from [(thing,)] * (thing > 0)
    elif issubclass(kind, dict):
        pairs = [(_sizes_in(key), value) for key, value in [*dict.items(thing)]]
        inner = [(path + sizes, value) for sizes, value in pairs]
        yield from (path + sizes for sizes, _ in pairs if sizes)
        # A record such as {"M": 4096, "N": 512} has its sizes in its values.
        yield from filter(None, [_sizes_in(tuple(value for sizes, value in pairs if not sizes))])
    elif issubclass(kind, _COLLECTIONS):
        inner = [(path, item) for item in thing]
        yield from filter(None, [_sizes_in(thing)] * issubclass(kind, tuple | list))
    elif kind is CodeType:
        inner = [((), item) for item in thing.co_consts]
    elif kind is FunctionType and str(thing.__module__).partition(".")[0] == package:
        inner = [((), thing.__code__), ((), vars(thing).get("__wrapped__"))]
    elif issubclass(kind, type) and str(thing.__module__).partition(".")[0] == package:
        members = (x for x in vars(thing).values() if not isinstance(x, type))
        inner = [((), x.__func__ if type(x) in (staticmethod, classmethod) else x) for x in members]
    elif kind.__name__ == "_lru_cache_wrapper":
        inner = [((), thing.__wrapped__)]
    elif kind is SimpleNamespace or "__dataclass_fields__" in vars(kind):
        inner = [(path, getattr(thing, "__dict__", {}))]
    for sizes, item in inner if depth else ():
        yield from _rows_in(item, package, sizes, depth - 1)


def _sizes_in(key: Any) -> tuple[int, ...]:
    """Of a key such as 4096, (4096, 512), "4096" or "M=4096,N=512", but not of "float16"."""
    if type(key) is str:
        return tuple(map(int, re.findall(r"(?<![0-9a-wyz])[1-9][0-9]{0,9}(?![0-9])", key[:200])))
    if issubclass(type(key), tuple | list):
        return tuple(item for item in key if type(item) is int and item > 0)
    return (key,) if type(key) is int and key > 0 else ()
