"""Joins tile.toml's tables to the kernels that they name."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from hashlib import sha256
from itertools import product
from typing import Any, TypeVar

from tilebuild.builder.config.settings import Settings
from tilebuild.builder.frontend.messages import Definition, KernelInfo, Recipe
from tilebuild.builder.plan.limits import check_factory
from tilebuild.bundle.constants import Constant
from tilebuild.bundle.identity import KernelId
from tilebuild.bundle.model import Annotation, Group, TimedSearch
from tilebuild.errors import ConfigError
from tilebuild.spec.model import Axis, Row, Table
from tilebuild.spec.place import Place
from tilebuild.spec.tuned import TunedSearches
from tilebuild.spec.writer import header

T = TypeVar("T")
Ask = Callable[..., Any]  # calls a method of a front-end worker


@dataclass
class Listed:
    """A kernel and all its rows, each complete, with canonical names in its values."""

    info: KernelInfo
    layouts: tuple[str, ...] | None  # None for the default ladder
    may_alias: list[tuple[Place, tuple[str, ...]]]
    table_key: str | None
    generalize: bool
    searches: tuple[TimedSearch, ...]
    swept: bool
    rows: list[Row] = field(default_factory=list)
    classes: dict[str, str | None] = field(default_factory=dict)
    tuned: tuple[TunedSearches, ...] = ()


def listed_kernels(settings: Settings, found: list[KernelId], ask: Ask) -> list[Listed]:
    by_short: dict[str, list[KernelId]] = {}
    for kernel in found:
        by_short.setdefault(kernel.name, []).append(kernel)
    tables: dict[KernelId, list[Table]] = {}
    for table in settings.tables:
        name = _full_name(table, by_short, ask)
        if settings.archs_for(name):
            tables.setdefault(name, []).append(table)
    joiner = _Joiner(settings, ask, by_short)
    # Factories come last, since one may set a global that another kernel reads.
    order = sorted(tables, key=lambda name: (name not in found, name))
    kernels = {name: joiner.kernels(name, tables[name]) for name in order}
    return [kernel for name in sorted(kernels) for kernel in kernels[name]]


def _full_name(table: Table, by_short: dict[str, list[KernelId]], ask: Ask) -> KernelId:
    if isinstance(table.key, KernelId):
        return table.key
    fits = by_short.get(table.key, [])
    if not fits and any(row.factory is not None for row in table.rows()):
        fits = ask("functions_named", table.key)
    if not fits:
        valid = [
            name if len(names) > 1 else short for short, names in by_short.items() for name in names
        ]
        error = table.base.place.unknown("kernel", table.key, valid)
        raise error if valid else ConfigError(f"{error}. Check `package` and `modules`.")
    if len(fits) > 1:
        spelled = " or ".join(map(header, fits))
        raise table.base.place.error(f"the name fits {len(fits)} kernels; write {spelled}")
    return fits[0]


def planned_together(kernels: Sequence[Listed]) -> list[tuple[Listed, list[Listed]]]:
    """Each kernel to plan, with those that it stands for.

    One stands for all the generalized kernels of a factory that differ only in the numbers that
    they close over. It takes those numbers as more constants, after its own parameters.
    """
    groups: dict[KernelId, list[Listed]] = {}
    for kernel in kernels:
        name, shared = kernel.info.name, kernel.generalize and kernel.info.open_fingerprint
        digest = sha256(repr((shared, kernel.info.hints)).encode()).hexdigest()[:12]
        key = KernelId.of(name.module, name.name, f"...{digest}") if shared else name
        groups.setdefault(key, []).append(kernel)
    return [(_standing_for(name, members), members) for name, members in groups.items()]


def _standing_for(name: KernelId, members: list[Listed]) -> Listed:
    info = members[0].info
    if name == info.name:
        return replace(members[0], info=replace(info, closure={}))
    codes = sorted({digest for kernel in members for digest in kernel.info.source.code[1:]})
    is_plain = all(kernel.info.source.code for kernel in members)
    info = replace(
        info,
        name=name,
        source=replace(info.source, code=(str(info.open_fingerprint), *codes) * is_plain),
        parameters=info.parameters | dict.fromkeys(info.closure, Annotation(constant=True)),
        fingerprint=info.open_fingerprint,
        enums=info.enums.union(*(kernel.info.enums for kernel in members)),
    )
    classes = {key: digest for kernel in members for key, digest in kernel.classes.items()}
    rows = [row for kernel in members for row in kernel.rows]
    return replace(members[0], info=info, rows=rows, classes=classes)


class _Joiner:
    def __init__(self, settings: Settings, ask: Ask, by_short: dict[str, list[KernelId]]) -> None:
        self._settings, self._call, self._by_short = settings, ask, by_short
        self._definitions: dict[tuple[str, str], Definition] = {}

    def kernels(self, name: KernelId, tables: list[Table]) -> list[Listed]:
        """One, or one for each set of arguments to a factory."""
        runtime = {key: axis for table in tables for key, axis in table.base.runtime.items()}
        layouts = next((t.base.layouts for t in tables if t.base.layouts), self._settings.layouts)
        may_alias = [(t.base.place / "may-alias", group) for t in tables for group in t.may_alias]
        key = self._table_key(name, tables)
        stated = (table.generalize for table in tables if table.generalize is not None)
        generalize = next(stated, self._settings.generalize)
        searches = tuple(search for table in tables for search in table.searches)
        swept = any(table.swept for table in tables)

        listed: dict[Recipe, Listed] = {}
        for row in _rows(tables):
            classes: dict[str, str | None] = {}
            params = {n: self._canonical(axis, classes) for n, axis in row.params.items()}
            row = row._replace(params=params, runtime={**runtime, **row.runtime})
            for recipe in self._recipes(name, row):
                if recipe not in listed:
                    info = self._ask(row.place, "describe", recipe)
                    listed[recipe] = Listed(
                        info, layouts, may_alias, key, generalize, searches, swept
                    )
                listed[recipe].rows.append(row)
                listed[recipe].classes.update(classes)
        return [*map(self._with_classes, listed.values())]

    def _with_classes(self, kernel: Listed) -> Listed:
        """The kernel's code includes the methods of its arguments' classes."""
        used = [x for x in self._definitions.values() if x.classes.keys() & kernel.classes]
        source = kernel.info.source
        is_plain = source.code and all(found.plain for found in used)
        enums = kernel.info.enums.union(*(found.enums for found in used))
        classes = repr((sorted(kernel.classes.items()), sorted(enums)))
        code = (*source.code, classes) if is_plain else ()
        reads_strides = kernel.info.reads_strides or any(found.reads_strides for found in used)
        source = replace(source, code=code)
        info = replace(kernel.info, source=source, reads_strides=reads_strides, enums=enums)
        return replace(kernel, info=info)

    def _table_key(self, name: KernelId, tables: list[Table]) -> str | None:
        """The kernel's full or short name, if tile.toml has no table of that name with axes."""
        taken = {
            table.base.place
            for table in tables
            if not table.config or table.base != Row(table.base.place)
        }
        keys = [str(name), name.name] if self._by_short.get(name.name) == [name] else [str(name)]
        kernel = Place(str(self._settings.path)) / "kernel"
        return next((key for key in keys if kernel / key not in taken), None)

    def _recipes(self, name: KernelId, row: Row) -> Iterator[Recipe]:
        if row.factory is None:
            yield Recipe(name)
            return
        axes = {key: self._canonical(row.factory[key], {}).values for key in sorted(row.factory)}
        others = {key: axis.values for key, axis in row.params.items() if key not in row.runtime}
        check_factory(self._settings, row.place / "factory", axes, others)
        for values in product(*axes.values()):
            yield Recipe(name, tuple(zip(axes, values, strict=True)))

    def _canonical(self, axis: Axis[T], classes: dict[str, str | None]) -> Axis[T]:
        def define(kind: str, name: str) -> Any:
            if (kind, name) not in self._definitions:
                self._definitions[kind, name] = self._ask(axis.place, "define", kind, name)
            classes.update(self._definitions[kind, name].classes)
            return self._definitions[kind, name].canonical

        def canonical(value: Any) -> Any:
            if isinstance(value, Constant) and value.kind in ("enum", "function"):
                return define(value.kind, value.text)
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

        return Axis(tuple(dict.fromkeys(map(canonical, axis.values))), axis.place)

    def _ask(self, place: Place, function: str, *args: Any) -> Any:
        try:
            return self._call(function, *args)
        except ConfigError as error:
            raise place.error(str(error)) from None


def _rows(tables: list[Table]) -> list[Row]:
    if not any(table.has_own_rows for table in tables):
        # A kernel whose parameters need no entry is listed by a table with no axes.
        bare = [t for t in tables if not t.extra or t.base.hints or t.base.archs]
        rows = [Row(table.base.place).over(table.base) for table in bare]
        return [*rows, *(row for table in tables for row in table.extra)]
    for base in (table.base for table in tables if not table.has_own_rows):
        if base.hints or base.types or base.archs:
            raise base.place.error(
                "has no `args` or `constants`, so its hints, types and archs would build "
                "nothing. Only runtime, layouts, may-alias, generalize and optimize reach the "
                "kernel's other tables."
            )
    return [row for table in tables for row in table.rows()]
