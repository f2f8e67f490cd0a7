"""The top of tile.toml, with what the environment and the command line override."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

from tilebuild.builder.config.exclusions import exclusions
from tilebuild.bundle.exclusion import Exclusion, is_excluded
from tilebuild.bundle.identity import KernelId
from tilebuild.pretend.cards import Card, card_named
from tilebuild.spec.keys import MOST_VARIANTS, TIMEOUT, TOP_KEYS
from tilebuild.spec.model import Table
from tilebuild.spec.parser import names
from tilebuild.spec.parser.document import axis, count, flag, read_document, table, text
from tilebuild.spec.parser.tables import layouts, listing_of, read_included
from tilebuild.spec.place import Place

T = TypeVar("T")

FILE_NAME, TUNED_NAME = "tile.toml", "tile.tuned.jsonl"


@dataclass(frozen=True)
class Settings:
    path: Path
    package: str
    archs: tuple[str, ...]
    archs_place: Place
    modules: tuple[str, ...] | None
    includes: tuple[Path, ...]
    layouts: tuple[str, ...] | None  # None for the default ladder
    tables: tuple[Table, ...]
    cards: tuple[Card, ...]  # that are listed, or were recorded on
    host: str
    line_info: bool
    max_size: int | None
    max_variants: int
    timeout: float
    generalize: bool
    activate: bool
    exclude: tuple[Exclusion, ...]
    has_exclude: bool  # the key is there, even if its list is empty
    optimize: bool
    budget: int | None
    optional_rungs: bool = True

    @property
    def tuned_file(self) -> Path:
        return self.path.with_name(TUNED_NAME)

    @property
    def files(self) -> tuple[Path, ...]:
        """All that say what is built."""
        return self.path, *self.includes, *filter(Path.exists, [self.tuned_file])

    def optimizes(self, kernel: KernelId) -> bool:
        tables = (table for table in self.tables if table.key in (kernel, kernel.name))
        return next((t.optimize for t in tables if t.optimize is not None), self.optimize)

    def generalizes(self, kernel: KernelId) -> bool:
        tables = (table for table in self.tables if table.key in (kernel, kernel.name))
        return next((t.generalize for t in tables if t.generalize is not None), self.generalize)

    def archs_for(self, kernel: KernelId) -> list[str]:
        return [arch for arch in self.archs if not is_excluded(self.exclude, kernel, arch)]

    @property
    def platform_tag(self) -> str:
        """For a wheel with no other binaries. Tile cubins contain host code."""
        return f"manylinux_2_17_{self.host}"


def load_settings(
    path: Path, overrides: Mapping[str, str | None] | None = None, unread: Path | None = None
) -> Settings:
    """`overrides` has command-line values by key. They come first, then the environment.

    `unread` is an included file that counts as empty, since `record` is about to write it.
    """
    place = Place(str(path))
    top = table(read_document(path), place, TOP_KEYS)

    def source(key: str) -> tuple[object, Place]:
        variable = f"TILEBUILD_{key.upper()}"
        if overrides and overrides.get(key) is not None:
            return overrides[key], Place(f"--{key}")
        if key in ("archs", "host", "timeout") and os.environ.get(variable, "").strip():
            return os.environ[variable], Place(variable)
        return top.get(key), place / key

    def get(key: str, parse: Callable[[object, Place], T]) -> T | None:
        value, where = source(key)
        return None if value is None else parse(value, where)

    for key, example in (("package", '"my_pkg"'), ("archs", '["sm_80", "sm_90", "sm_100"]')):
        if source(key)[0] is None:
            raise place.error(
                f"`{key}` is missing; add a line such as {key} = {example} at the top"
            )
    included = get("include", lambda value, where: axis(value, where, text) if value != [] else ())
    includes = tuple(path.parent / name for name in included or ())
    files = [listing_of(top, place), *(read_included(f) for f in includes if f != unread)]
    cards = (card_named(name, file.cards.place) for file in files for name in file.cards.values)
    return Settings(
        path=path,
        package=names.module(*source("package")),
        archs=names.archs(*source("archs")),
        archs_place=source("archs")[1],
        modules=get("modules", partial(axis, parse=names.module)),
        includes=includes,
        layouts=get("layouts", layouts),
        tables=tuple(found for file in files for found in file.tables),
        cards=tuple(dict.fromkeys(cards)),
        host=get("host", names.host) or names.host(os.uname().machine, Place("this machine")),
        line_info=get("line-info", flag) or False,
        max_size=get("max-size", names.size),
        max_variants=get("max-variants", count) or MOST_VARIANTS,
        timeout=get("timeout", _seconds) or TIMEOUT,
        generalize=get("generalize", flag) or False,
        activate=get("activate", flag) or False,
        exclude=get("exclude", exclusions) or (),
        has_exclude="exclude" in top,
        optimize=get("optimize", flag) or False,
        budget=get("budget", names.size),
    )


def _seconds(value: object, place: Place) -> float:
    try:
        seconds = float(str(value))
    except ValueError:
        seconds = 0
    if not 0 < seconds <= 100_000:
        raise place.expected("a number of seconds above 0, and at most 100000", value)
    return seconds
