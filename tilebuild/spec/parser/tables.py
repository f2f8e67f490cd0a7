"""Parses the `[kernel]` tables of a file, as far as they can be checked without the kernels."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple, TypeVar

from tilebuild.bundle.dtypes import ARRAY_DTYPES, SCALAR_DTYPES
from tilebuild.bundle.hints import HINT_VALUES
from tilebuild.bundle.identity import KernelId
from tilebuild.bundle.model import Value
from tilebuild.spec.keys import INCLUDED_KEYS, ROW_KEYS, TABLE_KEYS, TOP_KEYS, Keys
from tilebuild.spec.model import Axis, Row, Table
from tilebuild.spec.parser import names, values
from tilebuild.spec.parser.document import (
    axis,
    flag,
    one_of,
    parse_document,
    read_text,
    table,
    text,
)
from tilebuild.spec.parser.searches import searches
from tilebuild.spec.place import Place
from tilebuild.spec.rungs import LADDER

T = TypeVar("T", bound=Hashable)

RECORDED_BY = "# What `tilebuild record` saw launched."
MOST_INCLUDED_BYTES = 256 << 20


class Tables(NamedTuple):
    """What tile.toml and the files that it includes may each have."""

    tables: Sequence[Table] = ()
    cards: Axis[str] = Axis(())
    versions: Mapping[str, str] = MappingProxyType({})


def read_included(path: Path) -> Tables:
    place = Place(str(path))
    source = read_text(path, MOST_INCLUDED_BYTES)
    if RECORDED_BY in source and "\n<<<<<<< " in source:
        raise place.error("has a conflict from a merge. Keep either side, and record again.")
    found = listing_of(table(parse_document(source, place), place, INCLUDED_KEYS), place)
    if RECORDED_BY not in source:
        return found
    # Release 0.1 left a call with no `16n` without any mark, so the file's header has to tell.
    return found._replace(
        tables=[t._replace(base=t.base._replace(recorded=True)) for t in found.tables]
    )


def listing_of(document: Mapping[str, object], place: Place) -> Tables:
    cards, versions = (
        document.get("cards", []),
        table(document.get("versions", {}), place / "versions"),
    )
    return Tables(
        tables_of(document, place),
        Axis(axis(cards, place / "cards", text) if cards != [] else (), place / "cards"),
        {name: text(version, place / "versions" / name) for name, version in versions.items()},
    )


def tables_of(document: Mapping[str, object], place: Place) -> list[Table]:
    kernels = table(document.get("kernel", {}), place / "kernel")
    return [_table(key, value, place / "kernel" / key) for key, value in kernels.items()]


def layouts(value: object, place: Place) -> tuple[str, ...]:
    return tuple(sorted(axis(value, place, one_of("layout", LADDER)), key=LADDER.index))


def _table(key: str, value: object, place: Place) -> Table:
    data = _under_kernel(value, place, TABLE_KEYS)

    def rows(name: str) -> tuple[Row, ...]:
        given = data.get(name, [])
        if not isinstance(given, list) or (name in data and not given):
            raise (place / name).error(f"expected rows, each headed [[{place.key}.{name}]]")
        return tuple(_row(row, place / name / index) for index, row in enumerate(given))

    groups = data.get("may-alias", [])
    if not isinstance(groups, list) or not all(isinstance(group, list) for group in groups):
        raise (place / "may-alias").expected('lists of names, as in [["a", "c"]]', groups)
    return Table(
        key=_kernel_id(key, place) if ":" in key else key,
        base=_row({name: data[name] for name in data if name in ROW_KEYS}, place),
        config=rows("config"),
        extra=rows("extra"),
        may_alias=tuple(axis(group, place / "may-alias", text) for group in groups),
        generalize=flag(data["generalize"], place / "generalize") if "generalize" in data else None,
        searches=searches(data.get("search", []), place / "search"),
        swept=flag(data.get("swept", False), place / "swept"),
        optimize=flag(data["optimize"], place / "optimize") if "optimize" in data else None,
    )


def _column(value: object, place: Place) -> Axis[Value]:
    """One list under `together`. Unlike an axis, it keeps repeated values."""
    if not isinstance(value, list) or not value:
        raise place.expected("a list with a value for each call", value)
    return Axis(tuple(values.constant(item, place) for item in value), place)


def _kernel_id(key: str, place: Place) -> KernelId:
    name = names.qualified(key, place)
    if "(" in name:
        raise place.error("name the factory alone here, and give its arguments under `factory`")
    return KernelId(name)


def _under_kernel(value: object, place: Place, keys: Keys) -> dict[str, object]:
    for key in table(value, place).keys() & TOP_KEYS.keys() - TABLE_KEYS.keys():
        raise (place / key).error("belongs at the top of the file, above the first [kernel] table")
    return table(value, place, keys)


def _row(value: object, place: Place) -> Row:
    data = _under_kernel(value, place, ROW_KEYS)

    def axes(section: str, parse: Callable[[object, Place], T]) -> dict[str, Axis[T]]:
        where = place / section
        given = table(data.get(section, {}), where)
        return {key: Axis(axis(x, where / key, parse), where / key) for key, x in given.items()}

    args, constants = axes("args", values.argument), axes("constants", values.constant)
    for name in args.keys() & constants.keys():
        raise constants[name].place.error("is under `args` too; keep one")
    hints = {}
    for name, given in table(data.get("hints", {}), place / "hints", HINT_VALUES).items():
        where = place / "hints" / name
        hints[name] = Axis(axis(given, where, partial(values.hint, name)), where)
    return Row(
        place=place,
        params={**args, **constants},
        types=axes("types", partial(names.dtype, valid=ARRAY_DTYPES)),
        hints=hints,
        factory=axes("factory", values.factory_argument) if "factory" in data else None,
        runtime=axes("runtime", partial(names.dtype, valid=SCALAR_DTYPES)),
        archs=names.archs(data["archs"], place / "archs") if "archs" in data else None,
        layouts=layouts(data["layouts"], place / "layouts") if "layouts" in data else None,
        together={
            name: _column(given, place / "together" / name)
            for name, given in table(data.get("together", {}), place / "together").items()
        },
        candidate=flag(data.get("candidate", False), place / "candidate"),
    )
