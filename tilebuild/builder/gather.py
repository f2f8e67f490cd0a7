"""Joins tile.toml's tables to the kernels that they name."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import product
from math import prod
from typing import Any

from tilebuild.builder.config import Axis, Config, Row, Table
from tilebuild.builder.document import Place
from tilebuild.builder.frontend.messages import Definition, KernelInfo, KernelRef
from tilebuild.builder.frontend.pool import Frontend
from tilebuild.bundle.constants import Constant
from tilebuild.bundle.model import Group, short_name
from tilebuild.errors import ConfigError


@dataclass
class Listed:
    """A kernel and all its rows, each complete, with canonical names in its values."""

    info: KernelInfo
    layouts: tuple[str, ...]
    may_alias: list[tuple[Place, tuple[str, ...]]]
    table_key: str
    rows: list[Row] = field(default_factory=list)
    classes: dict[str, str | None] = field(default_factory=dict)


def gather(config: Config, found: list[str], frontend: Frontend) -> list[Listed]:
    by_short: dict[str, list[str]] = {}
    for name in found:
        by_short.setdefault(short_name(name), []).append(name)
    tables: dict[str, list[Table]] = {}
    for table in config.tables:
        tables.setdefault(_full_name(table, by_short, frontend), []).append(table)
    gatherer = _Gatherer(config, frontend, by_short)
    return [kernel for name in sorted(tables) for kernel in gatherer.kernels(name, tables[name])]


def _full_name(table: Table, by_short: dict[str, list[str]], frontend: Frontend) -> str:
    if ":" in table.key:
        return table.key
    fits = by_short.get(table.key, [])
    if not fits and any(row.is_factory for row in (table.base, *table.rows)):
        fits = frontend.call("functions_named", table.key)
    if not fits:
        valid = [
            name if len(names) > 1 else short for short, names in by_short.items() for name in names
        ]
        error = table.base.place.unknown("kernel", table.key, valid)
        raise error if valid else ConfigError(f"{error}. Check `package` and `modules`.")
    if len(fits) > 1:
        spelled = " or ".join(f'[kernel."{name}"]' for name in fits)
        raise table.base.place.error(f"the name fits {len(fits)} kernels; write {spelled}")
    return fits[0]


class _Gatherer:
    def __init__(self, config: Config, frontend: Frontend, by_short: dict[str, list[str]]) -> None:
        self._config, self._frontend, self._by_short = config, frontend, by_short
        self._definitions: dict[tuple[str, str], Definition] = {}

    def kernels(self, name: str, tables: list[Table]) -> list[Listed]:
        """One, or one for each set of arguments to a factory."""
        runtime = {key: axis for table in tables for key, axis in table.base.runtime.items()}
        layouts = next((t.base.layouts for t in tables if t.base.layouts), self._config.layouts)
        may_alias = [(t.base.place / "may-alias", group) for t in tables for group in t.may_alias]
        # A table of settings alone, such as `runtime`, is no row while other tables have some.
        building = [t for t in tables if t.rows or t.base.params or t.base.is_factory] or tables
        for base in (table.base for table in tables if table not in building):
            if base.hints or base.types or base.archs:
                raise base.place.error(
                    "has no `args` or `constants`, so its hints, types and archs would build "
                    "nothing. Only runtime, layouts and may-alias reach the kernel's other tables."
                )
        key = self._table_key(name, tables)

        listed: dict[KernelRef, Listed] = {}
        for table in building:
            for row in table.rows or [Row(table.base.place)]:
                row = row.over(table.base)
                classes: dict[str, str | None] = {}
                params = {n: self._canonical(axis, classes) for n, axis in row.params.items()}
                row = replace(row, params=params, runtime={**runtime, **row.runtime})
                for ref in self._refs(name, row):
                    if ref not in listed:
                        info = self._ask(row.place, "describe", ref)
                        listed[ref] = Listed(info, layouts, may_alias, key)
                    listed[ref].rows.append(row)
                    listed[ref].classes.update(classes)
        return list(listed.values())

    def _table_key(self, name: str, tables: list[Table]) -> str:
        """A spelling of the name that tile.toml does not use, or uses for bare rows alone."""
        taken = {
            table.base.place
            for table in tables
            if not table.rows or table.base != Row(table.base.place)
        }
        spellings = [name] + [short_name(name)] * (self._by_short.get(short_name(name)) == [name])
        spellings += [name.replace(":", ":" + " " * count) for count in range(1, len(tables) + 1)]
        kernel = Place(str(self._config.path)) / "kernel"
        return next(key for key in spellings if kernel / key not in taken)

    def _refs(self, name: str, row: Row) -> Iterator[KernelRef]:
        if not row.is_factory:
            yield KernelRef(name)
            return
        axes = {key: self._canonical(row.factory[key], {}).values for key in sorted(row.factory)}
        # The plan's own check comes only after each of these kernels has been made.
        others = (axis.values for key, axis in row.params.items() if key not in row.runtime)
        if (count := prod(map(len, (*axes.values(), *others)))) > self._config.max_variants:
            raise (row.place / "factory").error(
                f"{' x '.join(axes)} and the other axes make {count:,} variants or more, and "
                f"`max-variants` is {self._config.max_variants:,}"
            )
        for values in product(*axes.values()):
            yield KernelRef(name, tuple(zip(axes, values, strict=True)))

    def _canonical(self, axis: Axis, classes: dict[str, str | None]) -> Axis:
        def define(kind: str, name: str) -> Any:
            if (kind, name) not in self._definitions:
                self._definitions[kind, name] = self._ask(axis.place, "define", kind, name)
            classes.update(self._definitions[kind, name].classes)
            return self._definitions[kind, name].canonical

        def canonical(value: Any) -> Any:
            if isinstance(value, Constant) and value.kind in ("enum", "function"):
                return define(*value)
            if not isinstance(value, Group):
                return value
            if not value.cls:
                return Group(tuple(map(canonical, value.items)))
            cls = define("dataclass", value.cls)
            given = dict(zip(value.fields, value.items, strict=True))
            for key in given.keys() - set(cls.fields):
                raise axis.place.unknown(f"field of {cls.cls},", key, cls.fields)
            if missing := [key for key in cls.fields if key not in given]:
                raise axis.place.error(f"`fields` lacks {', '.join(missing)}; give every field")
            return cls._replace(items=tuple(canonical(given[key]) for key in cls.fields))

        return Axis(axis.place, tuple(dict.fromkeys(map(canonical, axis.values))))

    def _ask(self, place: Place, function: str, *args: Any) -> Any:
        try:
            return self._frontend.call(function, *args)
        except ConfigError as error:
            raise place.error(str(error)) from None
