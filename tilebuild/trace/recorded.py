"""tile.recorded.toml: merges launches into it, and writes it sorted and compact."""

import re
import tomllib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import product
from pathlib import Path
from typing import Any

from tilebuild.builder import names
from tilebuild.builder.config import tables_of
from tilebuild.builder.document import Place, read_document, table
from tilebuild.bundle.dtypes import ARRAY_DTYPES
from tilebuild.bundle.model import arch_number
from tilebuild.bundle.spelling import toml_key, toml_value

ALL_ARCHS = "all"

_SECTIONS = ("factory", "args", "types", "constants", "hints")
_ARRAY_DTYPE = re.compile(rf'(?<=["\[ ])({"|".join(ARRAY_DTYPES)})(?=\[)')
_WIDTH = 100
_MANY = 4
_HEADER = """\
# What `tilebuild record` saw launched. It adds to this file on each run, and keeps no comments.
# `16n` marks an extent that was a multiple of 16; other extents find a variant too.
"""

# (section, name), and values as TOML text. The name "" holds the place of an empty section.
Key = tuple[str, str]
Launch = tuple[tuple[Key, str], ...]
Row = dict[Key, frozenset[str]]


class Recorded:
    def __init__(self) -> None:
        self.kernels: dict[str, dict[Launch, set[str]]] = {}  # each launch's archs

    def add(self, kernel: str, row: Mapping[str, Any], archs: Iterable[str]) -> None:
        axes: dict[Key, list[str]] = {}
        for section in _SECTIONS:
            if row.get(section) == {} and section == "factory":
                axes[section, ""] = [""]
            for name, value in row.get(section, {}).items():
                axes[section, name] = [
                    *map(toml_value, value if isinstance(value, list) else [value])
                ]
        for values in product(*axes.values()):
            launch = _with_type_variable(dict(zip(axes, values, strict=True)))
            launches = self.kernels.setdefault(kernel, {})
            same = tuple(
                sorted(launch.items(), key=lambda item: (_SECTIONS.index(item[0][0]), item[0][1]))
            )
            launches.setdefault(same, set()).update(archs)

    def add_lines(self, kernel: str, lines: list[str], archs: Iterable[str]) -> None:
        self.add(kernel, tomllib.loads("\n".join(lines)), archs)

    def count(self) -> int:
        return sum(map(len, self.kernels.values()))

    def read(self, path: Path) -> None:
        if not path.exists():
            return
        place = Place(str(path))
        document = table(read_document(path), place, ("kernel",))
        tables_of(document, place)  # refuses a file that a build would refuse
        for kernel, base in document.get("kernel", {}).items():
            for row in base.get("config", [{}]):
                for key in (base.keys() | row.keys()) - {*_SECTIONS, "archs", "config"}:
                    raise (place / "kernel" / kernel / key).error(
                        "`tilebuild record` would lose this key; move it to tile.toml"
                    )
                whole = {
                    s: {**base.get(s, {}), **row.get(s, {})}
                    for s in _SECTIONS
                    if s in base or s in row
                }
                archs = row.get("archs", base.get("archs"))
                self.add(kernel, whole, names.archs(archs, place) if archs else [ALL_ARCHS])

    def varied(self) -> Iterator[tuple[str, dict[str, tuple[str, int]]]]:
        """By kernel, the constants that look like per-request values: their type and count."""
        for kernel, launches in sorted(self.kernels.items()):
            values: dict[str, set[str]] = {}
            for (section, name), value in (pair for launch in launches for pair in launch):
                if section == "constants":
                    values.setdefault(name, set()).add(value)
            found = {
                name: (dtype, len(texts))
                for name, texts in values.items()
                if len(texts) >= _MANY and (dtype := _runtime_dtype(name, texts))
            }
            if found:
                yield kernel, found

    def text(self) -> str:
        lines = [_HEADER]
        for kernel, launches in sorted(self.kernels.items()):
            rows = _merged(launches)
            common = {k: v for k, v in rows[0].items() if all(row.get(k) == v for row in rows)}
            lines += [f"[kernel.{toml_key(kernel)}]", *_lines(common), ""]
            bodies = [[*_lines({k: v for k, v in row.items() if k not in common})] for row in rows]
            for body in (
                sorted(bodies, key=lambda body: _natural("\n".join(body))) if rows[1:] else ()
            ):
                lines += [f"[[kernel.{toml_key(kernel)}.config]]", *body, ""]
        return "\n".join(lines)


def _with_type_variable(launch: dict[Key, str]) -> dict[Key, str]:
    """Calls the commonest array dtype T, so that rows which differ only in it can merge."""
    args = {key: text for key, text in sorted(launch.items()) if key[0] == "args"}
    dtypes = Counter(dtype for text in args.values() for dtype in _ARRAY_DTYPE.findall(text))
    if ("types", "T") in launch or not dtypes:
        return launch
    [(chosen, _)] = dtypes.most_common(1)

    def named(text: str) -> str:
        return (
            text
            if "constant =" in text
            else _ARRAY_DTYPE.sub(lambda m: "T" if m[0] == chosen else m[0], text)
        )

    return {
        **launch,
        **{key: named(text) for key, text in args.items()},
        ("types", "T"): f'"{chosen}"',
    }


def _merged(launches: Mapping[Launch, set[str]]) -> list[Row]:
    """Joins rows that differ in one key alone, so the products cover just what was launched."""
    rows: list[Row] = []
    for launch, archs in sorted(launches.items()):
        rows.append({key: frozenset([value]) for key, value in launch})
        if ALL_ARCHS not in archs:
            rows[-1]["archs", ""] = frozenset(archs)
    keys = sorted(
        {key for row in rows for key in row if key[1]}, key=lambda k: (k[0] != "constants", k)
    )
    before = 0
    while before != len(rows):
        before = len(rows)
        for key in keys:
            groups: dict[Any, Row] = {}
            for row in rows:
                rest = frozenset(item for item in row.items() if item[0] != key)
                group = groups.setdefault((rest, key in row), row)
                if key in row:
                    group[key] |= row[key]
            rows = list(groups.values())
    return rows


def _lines(row: Row) -> Iterator[str]:
    if archs := row.get(("archs", "")):
        yield f"archs = {toml_value(sorted(archs, key=arch_number))}"
    for section in _SECTIONS:
        given = {
            name: sorted(texts, key=_natural) for (s, name), texts in row.items() if s == section
        }
        pairs = [
            f"{toml_key(name)} = " + (f"[{', '.join(texts)}]" if texts[1:] else texts[0])
            for name, texts in given.items()
            if name
        ]
        line = f"{section} = {{ {', '.join(pairs)} }}" if pairs else f"{section} = {{}}"
        if len(line) > _WIDTH:
            yield from (f"{section}.{pair}" for pair in pairs)
        elif given:
            yield line


def _natural(text: str) -> list[Any]:
    return [
        int(part) if index % 2 else part for index, part in enumerate(re.split("([0-9]+)", text))
    ]


def _runtime_dtype(name: str, texts: set[str]) -> str | None:
    if all(re.fullmatch("-?[0-9]+", text) for text in texts):
        numbers = list(map(int, texts))
        if all(n.bit_count() == 1 for n in numbers) and re.search(
            "tile|block", name, re.IGNORECASE
        ):
            return None
        return "int32" if all(-(2**31) <= n < 2**31 for n in numbers) else "int64"
    return "float32" if all(re.fullmatch("-?[0-9][0-9.e+-]+", text) for text in texts) else None
