"""tile.recorded.toml: merges calls into it, and writes it sorted and compact."""

import re
import zlib
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from tilebuild.bundle.dtypes import ARRAY_DTYPES
from tilebuild.bundle.model import Scalar, TimedSearch, arch_number, is_constant, map_leaves
from tilebuild.spec.model import ArraySpec, Axis, Row, Spec, SpecLeaf, Table, as_recorded
from tilebuild.spec.observed import ObservedCall
from tilebuild.spec.parser import names
from tilebuild.spec.parser.tables import RECORDED_BY, Tables, read_included
from tilebuild.spec.rungs import arrays_in
from tilebuild.spec.toml import toml_value
from tilebuild.spec.writer import header, row_lines, search_lines

T = TypeVar("T")

ALL_ARCHS = "all"

_WIDTH = 100
_MANY_ROWS, _MANY_VALUES = 32, 8
_HEADER = f"""\
{RECORDED_BY} It adds to this file on each run, and keeps no comments.
# `16n` marks an extent that was a multiple of 16; other extents find a variant too.
"""


class _Key(NamedTuple):
    """One key of a row. With no name it stands for the section as a whole."""

    section: str
    name: str = ""


_Axes = dict[_Key, frozenset[Hashable]]


class Recorded:
    def __init__(self) -> None:
        self.kernels: dict[str, dict[ObservedCall, set[str]]] = {}  # each call's archs
        self.searches: dict[str, dict[object, TimedSearch]] = {}  # the latest of each problem
        self.cards: set[str] = set()
        self.versions: dict[str, str] = {}
        self.swept: set[str] = set()  # kernels
        self.aliases: set[tuple[str, tuple[str, ...]]] = set()  # a kernel, and a `may-alias` group

    def add(self, kernel: str, call: ObservedCall, archs: Iterable[str]) -> None:
        names = (name for name, _ in call.params)
        specs = as_recorded(spec for _, spec in call.params)
        call = call._replace(params=tuple(zip(names, specs, strict=True)))
        calls = self.kernels.setdefault(kernel, {})
        calls.setdefault(call, set()).update(archs)
        # A call that has really run is no mere candidate.
        untried, tried = call._replace(candidate=True), call._replace(candidate=False)
        if untried in calls and tried in calls:
            calls[untried] -= calls[untried] if ALL_ARCHS in calls[tried] else calls[tried]
            if not calls[untried]:
                del calls[untried]

    def add_search(self, kernel: str, search: TimedSearch) -> None:
        self.searches.setdefault(kernel, {})[search.arch, search.kind, search.sizes] = search

    def tried_on(self, arch: str) -> dict[str, list[ObservedCall]]:
        return {
            kernel: [
                c for c, archs in calls.items() if not c.candidate and {arch, ALL_ARCHS} & archs
            ]
            for kernel, calls in self.kernels.items()
        }

    def update(self, other: "Recorded") -> None:
        self.cards |= other.cards
        self.versions |= other.versions
        self.swept |= other.swept
        self.aliases |= other.aliases
        for kernel, calls in other.kernels.items():
            for call, archs in calls.items():
                self.add(kernel, call, archs)
        for kernel, searches in other.searches.items():
            self.searches.setdefault(kernel, {}).update(searches)

    def remove(self, kernel: str, call: ObservedCall) -> None:
        if self.kernels.get(kernel, {}).pop(call, None) and not self.kernels[kernel]:
            del self.kernels[kernel]

    def count(self) -> int:
        return sum(map(len, self.kernels.values()))

    def read(self, path: Path) -> None:
        listing = read_included(path) if path.exists() else Tables()
        self.cards.update(listing.cards.values)
        self.versions.update(listing.versions)
        for table in listing.tables:
            self.add_table(table)

    def add_table(self, table: Table) -> None:
        _refuse_other_keys(table)
        self.swept.update([table.key] * table.swept)
        self.aliases.update((table.key, group) for group in table.may_alias)
        for search in table.searches:
            self.add_search(table.key, search)
        for row in table.rows() or [table.base]:
            for call in _calls(row):
                self.add(table.key, call, [ALL_ARCHS] if row.archs is None else row.archs)

    def text(self) -> str:
        """Each row is complete, and its header has a digest of it. So git can merge new rows, and
        reports a conflict where two branches have changed one."""
        top = {"cards": sorted(self.cards), "versions": dict(sorted(self.versions.items()))}
        lines = [
            _HEADER,
            *(f"{key} = {toml_value(value)}\n" for key, value in top.items() if value),
        ]
        for kernel, calls in sorted(self.kernels.items()):
            rows = _compact([_axes_of(call, archs) for call, archs in calls.items()])
            bodies, keys = sorted(map(_lines, rows), key=_natural), [*self._keys_of(kernel)]
            lines += [header(kernel), *keys, ""] * (len(rows) > 1)
            for body in bodies:
                head = [header(kernel, "config")] if len(rows) > 1 else [header(kernel), *keys]
                head[0] += f"  # {zlib.crc32(repr(body).encode()):08x}"
                lines += [*head, *body, ""]
            for search in sorted(self.searches.get(kernel, {}).values()):
                lines += [header(kernel, "search"), *search_lines(search), ""]
        return "\n".join(lines)

    def _keys_of(self, kernel: str) -> Iterator[str]:
        """A group goes when the library no longer has one of its parameters."""
        names = {name for call in self.kernels[kernel] for name, _ in call.params}
        groups = sorted([*group] for own, group in self.aliases if own == kernel)
        yield from ["swept = true"] * (kernel in self.swept)
        if groups := [group for group in groups if names >= {*group}]:
            yield f"may-alias = {toml_value(groups)}"


def _refuse_other_keys(table: Table) -> None:
    for row in table.base, *table.config, *table.extra:
        others = {
            "runtime": row.runtime,
            "layouts": row.layouts,
            "generalize": table.generalize is not None,
            "optimize": table.optimize is not None,
        }
        for key in filter(others.get, others):
            raise (row.place / key).error(
                "`tilebuild record` would lose this key; move it to tile.toml"
            )


def _calls(row: Row) -> Iterator[ObservedCall]:
    def each(axes: Mapping[str, Axis[T]]) -> Iterator[tuple[tuple[str, T], ...]]:
        return product(*([(name, value) for value in axes[name].values] for name in sorted(axes)))

    def real(spec: Spec, types: Mapping[str, str]) -> Spec:
        def typed(leaf: SpecLeaf) -> SpecLeaf:
            if not isinstance(leaf, Scalar | ArraySpec):
                return leaf
            dtype = names.dtype(types.get(leaf.dtype, leaf.dtype), row.place, ARRAY_DTYPES)
            return leaf._replace(dtype=dtype)

        return map_leaves(spec, typed)

    factories = [None] if row.factory is None else [*each(row.factory)]
    for types, params in product(each(row.types), each(row.params)):
        specs = tuple((name, real(spec, dict(types))) for name, spec in params)
        for hints, factory in product(each(row.hints), factories):
            yield ObservedCall(specs, hints, factory, row.candidate)


def _axes_of(call: ObservedCall, archs: set[str]) -> _Axes:
    """Calls the commonest array dtype T, so that calls which differ only in it can merge."""
    dtypes = Counter(array.dtype for array in arrays_in(spec for _, spec in call.params))
    chosen = max(dtypes, key=dtypes.__getitem__, default=None)

    def named(leaf: SpecLeaf) -> SpecLeaf:
        is_chosen = isinstance(leaf, ArraySpec) and leaf.dtype == chosen
        return leaf._replace(dtype="T") if isinstance(leaf, ArraySpec) and is_chosen else leaf

    values: dict[_Key, Hashable] = {_Key("types", "T"): chosen} if chosen else {}
    for name, spec in call.params:
        values[_Key("constants" if is_constant(spec) else "args", name)] = map_leaves(spec, named)
    values |= {_Key("hints", name): value for name, value in call.hints}
    if call.factory is not None:
        values |= {_Key("factory", n): v for n, v in call.factory or [("", None)]}
    if call.candidate:
        values[_Key("candidate")] = True
    axes: _Axes = {key: frozenset([value]) for key, value in values.items()}
    return axes if ALL_ARCHS in archs else {**axes, _Key("archs"): frozenset(archs)}


def _compact(rows: list[_Axes]) -> list[_Axes]:
    """Constants that change together, as a length and its count of tiles do, make no product.
    Where that leaves many rows, those constants become one axis."""
    merged, values = _merged(rows), dict[_Key, set[Hashable]]()
    if len(merged) <= _MANY_ROWS:
        return merged
    for key, axis in (item for row in rows for item in row.items()):
        values.setdefault(key, set()).update(axis)
    keys = sorted(k for k in values if k.section == "constants" and len(values[k]) > _MANY_VALUES)

    def tied(row: _Axes) -> _Axes:
        call = tuple((key.name, *row[key]) for key in keys if key in row)
        rest = {key: axis for key, axis in row.items() if key not in keys}
        return {
            **rest,
            _Key("together", " ".join(str(name) for name, _ in call)): frozenset([call]),
        }

    return min(merged, _merged([*map(tied, rows)]), key=len) if len(keys) > 1 else merged


def _merged(rows: list[_Axes]) -> list[_Axes]:
    """Joins rows that differ in one key alone, so the products cover just what was launched."""
    keys = {key for row in rows for key in row if key.name}
    before = 0
    while before != len(rows):
        before = len(rows)
        for key in sorted(
            keys, key=lambda key: (key.section != "together", key.section != "constants", key)
        ):
            groups: dict[Hashable, list[_Axes]] = {}
            for row in rows:
                rest = frozenset(item for item in row.items() if item[0] != key)
                groups.setdefault((rest, key in row), []).append(row)
            rows = [_joined(group, key) for group in groups.values()]
    return rows


def _joined(rows: list[_Axes], key: _Key) -> _Axes:
    if key not in rows[0] or len(rows) == 1:
        return rows[0]
    return {**rows[0], key: frozenset().union(*(row[key] for row in rows))}


def _lines(axes: _Axes) -> list[str]:
    def section(*wanted: str) -> dict[str, Axis[Any]]:
        return {
            key.name: Axis(tuple(sorted(axes[key], key=_natural)))
            for key in sorted(axes)
            if key.section in wanted and key.name
        }

    archs = tuple(sorted(map(str, axes.get(_Key("archs"), ())), key=arch_number))
    calls = [dict(call) for axis in section("together").values() for call in axis.values]
    row = Row(
        together={n: Axis(tuple(call[n] for call in calls)) for n in (calls[0] if calls else ())},
        params=section("args", "constants"),
        candidate=_Key("candidate") in axes,
        types=section("types"),
        hints=section("hints"),
        factory=section("factory") if any(key.section == "factory" for key in axes) else None,
    )
    return row_lines(Row(archs=archs or None)) + row_lines(row, _WIDTH)


def _natural(thing: object) -> list[int | str]:
    """A sort key in which 2 comes before 10."""
    parts = re.split("([0-9]+)", "\n".join(thing) if isinstance(thing, list) else repr(thing))
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]
