"""What to add to the project after a recording."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TypeGuard

from tilebuild.builder.config.settings import FILE_NAME, Settings
from tilebuild.bundle.constants import Constant
from tilebuild.record.events import Launched, Requires
from tilebuild.record.file import ALL_ARCHS, Recorded
from tilebuild.spec.toml import toml_value

_MANY = 4


def gaps(launches: Iterable[Launched], recorded: Recorded) -> Iterator[str]:
    """Where a recording without a sweep is likely to have missed values that will come."""
    values: dict[tuple[str, str], set[int]] = {}
    sizes: set[tuple[str, str]] = set()
    for launch in (x for x in launches if not (x.is_swept or x.call.candidate)):
        given = *launch.call.params, *(launch.call.factory or ())
        for name, spec in (pair for pair in given if pair[0] in launch.kept):
            if _is_count(spec):
                values.setdefault((launch.kernel, name), set()).add(spec.value())
                sizes.update([(launch.kernel, name)] * (name in launch.sizes))
    cure = "Let `tilebuild.sweep` find the values, or record more sizes."
    for (kernel, name), seen in sorted(values.items()):
        rows = ((*x.params, *(x.factory or ())) for x in recorded.kernels.get(kernel, ()))
        earlier = (spec for row in rows for key, spec in row if key == name)
        known = {spec.value() for spec in earlier if _is_count(spec)}
        shown = ", ".join(map(str, sorted(seen)[:8])) + ", ..." * (len(seen) > 8)
        powers = {2**k for k in range(min(seen).bit_length() - 1, max(seen).bit_length())}
        if seen - powers and (len(seen) > 1 or (kernel, name) in sizes):
            yield (
                f"warning: {name} of {kernel} looks like a size ({shown}) and cannot be lifted, so "
                f"each other value will miss. {cure}"
            )
        elif seen < powers and (holes := ", ".join(map(str, sorted(powers - seen - known)))):
            yield f"warning: {name} of {kernel} took {shown}, and never {holes}. {cure}"


def _is_count(spec: object) -> TypeGuard[Constant]:
    return isinstance(spec, Constant) and spec.kind == "int" and spec.value() > 0


def advice(
    recorded: Recorded, path: Path, settings: Settings | None, requires: Iterable[Requires]
) -> Iterator[str]:
    is_broken = not settings and path.with_name(FILE_NAME).exists()
    if not (is_broken or settings and path in settings.includes):
        line = f"include = {toml_value([path.name])}"
        where = "" if settings else f"\nThere is no {FILE_NAME} in {path.resolve().parent} yet."
        yield f"to build them, the top of {FILE_NAME} needs the line: {line}{where}"
    archs = {a for calls in recorded.kernels.values() for archs in calls.values() for a in archs}
    if settings and (absent := sorted(archs - {ALL_ARCHS, *settings.archs})):
        yield f"to build the rows for {', '.join(absent)}, add that to `archs` in {FILE_NAME}"
    is_decided = is_broken or settings and settings.generalize
    if not is_decided and (varied := _most_varied(recorded, settings)):
        yield (
            f"{varied}, and other values would miss. To serve them too, put this at the top of "
            f"{FILE_NAME}:\ngeneralize = true"
        )
    project = path.with_name("pyproject.toml")
    listed = project.read_text(errors="replace") if project.is_file() else ""
    pins = {f"{name}=={version}" if version else name for name, version, _ in requires}
    if missing := sorted(pin for pin in pins if not re.search(f"[\"']{re.escape(pin)}\\b", listed)):
        yield (
            f"add {toml_value(missing)[1:-1]} to both build-system.requires and "
            "project.dependencies in pyproject.toml"
        )


def _most_varied(recorded: Recorded, settings: Settings | None) -> str | None:
    """Among the constants that tile.toml has not decided on."""
    values: dict[tuple[str, str], set[Constant]] = {}
    for kernel, calls in recorded.kernels.items():
        keys = kernel, getattr(kernel, "name", kernel)
        tables = [table for table in (settings.tables if settings else ()) if table.key in keys]
        decided = {name for table in tables for name in table.base.runtime}
        if all(table.generalize is None for table in tables):
            for name, spec in (pair for call in calls for pair in call.params):
                if (
                    isinstance(spec, Constant)
                    and spec.kind in ("int", "float")
                    and name not in decided
                ):
                    values.setdefault((kernel, name), set()).add(spec)
    count, kernel, name = max(((len(v), *key) for key, v in values.items()), default=(0, "", ""))
    return f"in {kernel}, {name} took {count} values" if count >= _MANY else None
