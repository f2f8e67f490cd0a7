"""What to add to tile.toml after a recording."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from tilebuild.builder.config.settings import FILE_NAME, load_settings
from tilebuild.bundle.constants import Constant
from tilebuild.bundle.identity import KernelId
from tilebuild.errors import ConfigError
from tilebuild.record.events import RecordedCall
from tilebuild.record.file import Recorded
from tilebuild.spec.model import Axis, Row, Table
from tilebuild.spec.toml import toml_value
from tilebuild.spec.writer import header, row_lines

_MANY = 4


def advice(recorded: Recorded, path: Path) -> Iterator[str]:
    tables: tuple[Table, ...] = ()
    included: tuple[Path, ...] = ()
    with suppress(ConfigError):
        settings = load_settings(path.with_name(FILE_NAME))
        tables, included = settings.tables, settings.includes
    if path not in included:
        yield f"to build them, {FILE_NAME} needs the line: include = {toml_value([path.name])}"
    for kernel, calls in sorted(recorded.kernels.items()):
        keys = kernel, kernel.name if isinstance(kernel, KernelId) else kernel
        done = {n: a for t in tables if t.key in keys for n, a in t.base.runtime.items()}
        values = _constants(list(calls))
        new = {n: d for n in values if n not in done and (d := _runtime_dtype(n, values[n]))}
        if new:
            counts = " and ".join(f"{name} took {len(values[name])} values" for name in new)
            [line] = row_lines(Row(runtime={**done, **{n: Axis((d,)) for n, d in new.items()}}))
            yield (
                f"in {kernel}, {counts}. One variant can serve every value of a constant that "
                f"sizes no tile; for that, put this in {FILE_NAME}:\n{header(kernel)}\n{line}"
            )


def _constants(calls: list[RecordedCall]) -> dict[str, set[Constant]]:
    values: dict[str, set[Constant]] = {}
    for name, spec in (pair for call in calls for pair in call.params):
        if isinstance(spec, Constant):
            values.setdefault(name, set()).add(spec)
    return values


def _runtime_dtype(name: str, values: set[Constant]) -> str | None:
    kinds = {value.kind for value in values}
    if len(values) < _MANY or kinds != {"int"}:
        return "float32" if len(values) >= _MANY and kinds == {"float"} else None
    numbers = [value.value() for value in values]
    if all(n.bit_count() == 1 for n in numbers) and re.search("tile|block", name, re.IGNORECASE):
        return None
    return "int32" if all(-(2**31) <= n < 2**31 for n in numbers) else "int64"
