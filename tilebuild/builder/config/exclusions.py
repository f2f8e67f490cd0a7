"""Reads and writes the key `exclude`."""

from collections.abc import Iterable, Mapping, Set

from tilebuild.bundle.exclusion import Exclusion
from tilebuild.bundle.identity import KernelId
from tilebuild.bundle.model import arch_number
from tilebuild.spec.keys import EXCLUSION_KEYS
from tilebuild.spec.parser import names
from tilebuild.spec.parser.document import axis, table, text
from tilebuild.spec.place import Place
from tilebuild.spec.toml import toml_value


def exclusions(value: object, place: Place) -> tuple[Exclusion, ...]:
    return () if value == [] else axis(value, place, _exclusion)


def exclude_line(old: Iterable[Exclusion], new: Mapping[KernelId, Set[str] | None]) -> str:
    added = (
        Exclusion(k, tuple(sorted(x, key=arch_number)) if x else None)
        for k, x in sorted(new.items())
    )
    items = [x.kernel if x.archs is None else x._asdict() for x in (*old, *added)]
    return f"exclude = {toml_value(items)}"


def _exclusion(value: object, place: Place) -> Exclusion:
    if not isinstance(value, dict):
        return Exclusion(_kernels(value, place))
    given = table(value, place, EXCLUSION_KEYS)
    if "kernel" not in given:
        raise place.error(
            'a table here needs `kernel`, as in { kernel = "m:k", archs = ["sm_80"] }'
        )
    archs = names.archs(given["archs"], place / "archs") if "archs" in given else None
    return Exclusion(_kernels(given["kernel"], place / "kernel"), archs)


def _kernels(value: object, place: Place) -> str:
    name = text(value, place)
    if name.endswith(".*"):
        return f"{names.module(name[:-2], place)}.*"
    if ":" not in name or {*name} & {*"*("}:
        raise place.expected(
            '"module:kernel", or "module.*" for all kernels in and below it', value
        )
    return names.qualified(name, place)
