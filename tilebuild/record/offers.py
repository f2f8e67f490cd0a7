"""`record --from`: miss files come from other machines, so nothing that they name is trusted."""

import json
from collections.abc import Callable, Iterator, Set
from contextlib import suppress
from pathlib import Path
from typing import Any

from tilebuild.bundle.constants import Constant
from tilebuild.bundle.identity import KernelId
from tilebuild.bundle.model import Group, leaves
from tilebuild.errors import BundleError, ConfigError
from tilebuild.record.events import Launched, NotRecorded
from tilebuild.record.file import Recorded
from tilebuild.record.listing import Listing
from tilebuild.record.terms import Terms
from tilebuild.runtime.explain import miss_file
from tilebuild.runtime.packages import require
from tilebuild.spec.observed import ObservedCall
from tilebuild.spec.parser.document import parse_document, read_text
from tilebuild.spec.parser.tables import tables_of
from tilebuild.spec.place import Place
from tilebuild.watching.events import Log
from tilebuild.watching.installed import installed_kernel

add: Callable[[], None]  # what the watched process runs to check the calls; `job` sets it
COMMAND = "-c", f"import {__name__} as offers; offers.add()"


def read(folder: Path, known: Recorded, say: Callable[[str], None]) -> tuple[Recorded, bool]:
    """The calls, and whether every file was whole. `known` has what the project builds already."""
    files = sorted(folder.rglob(f"*{miss_file.SUFFIX}")) if folder.is_dir() else [folder]
    if not files:
        say(f"{folder} has no file named *{miss_file.SUFFIX}")
    calls, is_whole, rows, packs = Recorded(), True, set[str](), set[str]()
    for file in files:
        try:
            for number, line in enumerate(
                read_text(file, 2 * miss_file.MOST_BYTES).splitlines(), 1
            ):
                if line.strip() and line not in rows:
                    rows.add(line)
                    packs.add(_add_line(line, Place(f"{file}:{number}"), calls))
        except ConfigError as error:
            say(f"warning: a miss file is damaged, and the rest of it is skipped: {error}")
            is_whole = False
    for built in (name for pack in sorted(packs) for name in _kernels_of(pack)):
        # Only the names of these count here, and whether they are factories.
        factory = None if built.arguments is None else ()
        known.kernels.setdefault(built.definition, {}).setdefault(
            ObservedCall((), (), factory), set()
        )
    packages = {"cuda.tile", *(name.partition(":")[0].partition(".")[0] for name in known.kernels)}
    for name, found in [*calls.kernels.items()]:
        for call in [*found]:
            if why := _why_distrusted(name, call, known, packages):
                say(f"not recorded: {name}: {why}")
                del found[call]
    calls.kernels = {name: found for name, found in calls.kernels.items() if found}
    return calls, is_whole


def check(terms: Terms, listing: Listing, log: Log) -> None:
    """In the watched process, against the library as it is installed. No kernel is launched."""
    for name, calls in terms.offered.kernels.items() if terms.offered else ():
        for call, archs in calls.items():
            try:
                kernel = installed_kernel(KernelId(name), call.factory)
            except ConfigError as error:
                log(NotRecorded(name, str(error).partition("\n")[0]))
                continue
            for arch in archs:
                listing.add(kernel, Launched(KernelId(name), arch, call, None))


def _kernels_of(pack: str) -> list[KernelId]:
    """Whoever has installed a pack here trusts its kernels. Looking for it imports nothing."""
    with suppress(BundleError):
        return [*require(pack).kernels] if pack.isidentifier() else []
    return []


def _add_line(line: str, place: Place, calls: Recorded) -> str:
    """Gives the name of its pack."""
    try:
        data = json.loads(line)
        text, number = data["row"] + "", data["format"]
    except (ValueError, TypeError, KeyError, RecursionError):
        raise place.error("is not a line that tilebuild wrote") from None
    tables = tables_of(parse_document(text, place), place)
    rows = [row for table in tables for row in table.rows() or [table.base]]
    axes = (
        axis
        for row in rows
        for part in (row.params, row.types, row.hints, row.factory or {})
        for axis in part.values()
    )
    is_one = (
        len(rows) == 1 and len(rows[0].archs or ()) == 1 and all(len(a.values) == 1 for a in axes)
    )
    if number != 1 or not is_one or not isinstance(tables[0].key, KernelId):
        raise place.error("does not hold one call, in a format that this tilebuild reads")
    calls.add_table(tables[0]._replace(searches=(), swept=False))
    return str(data.get("pack") or "")


def _why_distrusted(name: str, call: ObservedCall, known: Recorded, packages: Set[str]) -> str:
    """A build imports the modules that a row names, and calls its factory."""
    for named in name, *_names_in([spec for _, spec in (*call.params, *(call.factory or ()))]):
        module = named.partition(":")[0]
        if "__main__" in module or not {module, module.partition(".")[0]} & packages:
            return f"it names {module}, and the project has no kernel from that package"
    factories = [
        other.factory for other in known.kernels.get(name, ()) if other.factory is not None
    ]
    if call.factory is not None and not factories:
        return "it names a factory that the project does not have; record a call of it first"
    if not _functions_in([call.factory or ()]) <= _functions_in(factories):
        return "it gives its factory a function that the project does not; record that call"
    return ""


def _functions_in(factories: list[Any]) -> set[Constant]:
    given: Iterator[Constant] = leaves(value for factory in factories for _, value in factory)
    return {constant for constant in given if constant.kind == "function"}


def _names_in(specs: object) -> Iterator[str]:
    for spec in specs if isinstance(specs, list | tuple) else ():
        if isinstance(spec, Group):
            yield from [spec.cls] * bool(spec.cls)
            yield from _names_in([*spec.items])
        elif isinstance(spec, Constant) and spec.kind in ("enum", "function"):
            yield spec.text
