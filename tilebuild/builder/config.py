"""tile.toml and the environment, checked as far as they can be without the kernels."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from tilebuild.builder import names, values
from tilebuild.builder.document import Place, axis, count, flag, one_of, read_document, table, text
from tilebuild.bundle.dtypes import ARRAY_DTYPES, SCALAR_DTYPES
from tilebuild.bundle.hints import HINT_VALUES, HintValue
from tilebuild.bundle.layouts import LADDER

FILE_NAME = "tile.toml"
TOP_KEYS = (
    *("package", "archs", "modules", "include", "layouts", "kernel"),
    *("host", "line-info", "max-size", "max-variants", "timeout"),
)
ROW_KEYS = ("args", "types", "constants", "hints", "runtime", "factory", "archs", "layouts")
TABLE_KEYS = (*ROW_KEYS, "may-alias", "config")


@dataclass(frozen=True)
class Axis:
    place: Place
    values: tuple[Any, ...]


@dataclass(frozen=True)
class Row:
    place: Place
    params: Mapping[str, Axis] = field(default_factory=dict)  # args and constants
    types: Mapping[str, Axis] = field(default_factory=dict)
    hints: Mapping[str, Axis] = field(default_factory=dict)
    factory: Mapping[str, Axis] = field(default_factory=dict)
    runtime: Mapping[str, Axis] = field(default_factory=dict)
    archs: tuple[str, ...] | None = None
    layouts: tuple[str, ...] | None = None
    is_factory: bool = False  # `factory = {}` has no axes, and still counts

    def over(self, base: "Row") -> "Row":
        """This config row with its table's axes, except those that it names itself."""
        return Row(
            self.place,
            {**base.params, **self.params},
            {**base.types, **self.types},
            {**base.hints, **self.hints},
            {**base.factory, **self.factory},
            self.runtime,
            _narrowed(base.archs, self.archs),
            self.layouts,
            self.is_factory or base.is_factory,
        )


@dataclass(frozen=True)
class Table:
    """A `[kernel.NAME]`. Its runtime, layouts and may-alias hold for all tables of that kernel."""

    key: str
    base: Row
    rows: tuple[Row, ...]
    may_alias: tuple[tuple[str, ...], ...]


@dataclass(frozen=True)
class Config:
    path: Path
    package: str
    archs: tuple[str, ...]
    archs_place: Place
    modules: tuple[str, ...] | None
    includes: tuple[Path, ...]
    layouts: tuple[str, ...]
    tables: tuple[Table, ...]
    host: str
    line_info: bool
    max_size: int | None
    max_variants: int
    timeout: float


def load_config(path: Path, overrides: Mapping[str, str | None] | None = None) -> Config:
    """`overrides` has command-line values by key. They beat the environment, and it the file."""
    place = Place(str(path))
    top = table(read_document(path), place, TOP_KEYS)

    def source(key: str) -> tuple[Any, Place]:
        variable = f"TILEBUILD_{key.upper()}"
        if overrides and overrides.get(key) is not None:
            return overrides[key], Place(f"--{key}")
        if key in ("archs", "host", "timeout") and os.environ.get(variable, "").strip():
            return os.environ[variable], Place(variable)
        return top.get(key), place / key

    def get(key: str, parse: Callable[[Any, Place], Any], default: Any = None) -> Any:
        value, where = source(key)
        return default if value is None else parse(value, where)

    for key, example in (("package", '"my_pkg"'), ("archs", '["sm_80", "sm_90", "sm_100"]')):
        if source(key)[0] is None:
            raise place.error(
                f"`{key}` is missing; add a line such as {key} = {example} at the top"
            )
    included = get("include", lambda value, where: axis(value, where, text) if value != [] else ())
    includes = tuple(path.parent / name for name in included or ())
    tables = list(tables_of(top, place))
    for include in includes:
        where = Place(str(include))
        tables += tables_of(table(read_document(include), where, ("kernel",)), where)
    return Config(
        path=path,
        package=get("package", names.module),
        archs=get("archs", names.archs),
        archs_place=source("archs")[1],
        modules=get("modules", partial(axis, parse=names.module)),
        includes=includes,
        layouts=get("layouts", _layouts, LADDER),
        tables=tuple(tables),
        host=get("host", names.host) or names.host(os.uname().machine, Place("this machine")),
        line_info=get("line-info", flag, False),
        max_size=get("max-size", names.size),
        max_variants=get("max-variants", count, 100_000),
        timeout=get("timeout", _seconds, 300.0),
    )


def tables_of(document: Mapping[str, Any], place: Place) -> list[Table]:
    kernels = table(document.get("kernel", {}), place / "kernel")
    return [_table(key, value, place / "kernel" / key) for key, value in kernels.items()]


def _table(key: str, value: Any, place: Place) -> Table:
    data = _under_kernel(value, place, TABLE_KEYS)
    rows = data.pop("config", None)
    if rows is not None and not (isinstance(rows, list) and rows):
        raise (place / "config").error(f"expected rows, each headed [[{place.key}.config]]")
    groups = data.pop("may-alias", [])
    if not isinstance(groups, list) or not all(isinstance(group, list) for group in groups):
        raise (place / "may-alias").expected('lists of names, as in [["a", "c"]]', groups)
    return Table(
        names.qualified(key, place) if ":" in key else key,
        _row(data, place),
        tuple(_row(row, place / "config" / index) for index, row in enumerate(rows or ())),
        tuple(axis(group, place / "may-alias", text) for group in groups),
    )


def _under_kernel(value: Any, place: Place, keys: tuple[str, ...]) -> dict[str, Any]:
    for key in table(value, place).keys() & set(TOP_KEYS) - set(TABLE_KEYS):
        raise (place / key).error("belongs at the top of the file, above the first [kernel] table")
    return table(value, place, keys)


def _row(value: Any, place: Place) -> Row:
    data = _under_kernel(value, place, ROW_KEYS)

    def axes(section: str, parse: Callable[[Any, Place], Any]) -> dict[str, Axis]:
        given = table(data.get(section, {}), place / section)
        where = place / section
        return {key: Axis(where / key, axis(x, where / key, parse)) for key, x in given.items()}

    args, constants = axes("args", values.argument), axes("constants", values.constant)
    for name in args.keys() & constants.keys():
        raise constants[name].place.error("is under `args` too; keep one")
    hints = {}
    for name, given in table(data.get("hints", {}), place / "hints", HINT_VALUES).items():
        parse: Callable[[Any, Place], HintValue] = partial(values.hint, name)
        hints[name] = Axis(place / "hints" / name, axis(given, place / "hints" / name, parse))
    return Row(
        place,
        {**args, **constants},
        axes("types", partial(names.dtype, valid=ARRAY_DTYPES)),
        hints,
        axes("factory", values.factory_argument),
        axes("runtime", partial(names.dtype, valid=SCALAR_DTYPES)),
        names.archs(data["archs"], place / "archs") if "archs" in data else None,
        _layouts(data["layouts"], place / "layouts") if "layouts" in data else None,
        "factory" in data,
    )


def _narrowed(
    wide: tuple[str, ...] | None, narrow: tuple[str, ...] | None
) -> tuple[str, ...] | None:
    return tuple(arch for arch in narrow if arch in wide) if wide and narrow else wide or narrow


def _layouts(value: Any, place: Place) -> tuple[str, ...]:
    return tuple(sorted(axis(value, place, one_of("layout", LADDER)), key=LADDER.index))


def _seconds(value: Any, place: Place) -> float:
    try:
        seconds = float(value) if type(value) in (int, float, str) else 0
    except (ValueError, OverflowError):
        seconds = 0
    if not 0 < seconds <= 100_000:
        raise place.expected("a number of seconds above 0, and at most 100000", value)
    return seconds
