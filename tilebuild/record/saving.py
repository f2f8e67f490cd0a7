"""Adds a run's launches to the recorded file. A run is never lost, and the file stays buildable."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from tilebuild.bundle.constants import Constant
from tilebuild.bundle.model import is_constant, leaves
from tilebuild.errors import ConfigError
from tilebuild.files import locked, size_text, write_whole
from tilebuild.record.events import Launched, NotRecorded, Unfit
from tilebuild.record.file import Recorded
from tilebuild.runtime.observer import Chosen
from tilebuild.spec.model import Spec
from tilebuild.spec.parser import values
from tilebuild.spec.parser.document import parse_document
from tilebuild.spec.parser.tables import MOST_INCLUDED_BYTES
from tilebuild.spec.place import Place
from tilebuild.spec.writer import spec_text
from tilebuild.watching.events import Event

LISTED = "it comes from tilebuild.load, so it is listed already"


def open_file(path: Path, fresh: bool = False) -> Recorded:
    """Before the command runs, so that a file that cannot be read or written shows at once."""
    try:
        tempfile.TemporaryFile(dir=path.resolve().parent).close()
    except OSError as error:
        raise ConfigError(
            f"cannot write {path}: {error.strerror}; give another file with --output"
        ) from None
    recorded = Recorded()
    if not fresh:
        recorded.read(path)
    return recorded


def screened(events: Iterable[Event]) -> Iterator[Event]:
    """The events, with the reason in place of each launch that a build cannot make again."""
    for event in events:
        if isinstance(event, Chosen):
            yield NotRecorded(event.kernel, LISTED)
        elif isinstance(event, Launched) and (why := _problem(event)):
            yield NotRecorded(event.kernel, why)
        else:
            yield event


def save(
    path: Path, run: Recorded, unfit: Iterable[Unfit] = (), fresh: bool = False
) -> tuple[Recorded, int]:
    """All that the file then holds, and how many of its calls are new. A file to which nothing is
    added stays as it is."""
    target = path.resolve()  # a link stays one
    try:
        with locked(target.parent):  # other recordings may be ending now
            whole = Recorded()
            if not fresh:
                whole.read(path)
            old = whole.text()
            for kernel, call, _ in unfit:
                whole.remove(kernel, call)
            before = whole.count()
            whole.update(run)
            data = whole.text().encode()
            if len(data) > MOST_INCLUDED_BYTES:
                raise ConfigError(f"it would take {size_text(len(data))}, more than a build reads")
            if data != old.encode():
                write_whole(target, data, target.stat().st_mode if target.exists() else 0o644)
    except (OSError, ConfigError) as error:
        raise ConfigError(f"cannot add to {path}: {error}\n{_rescued(run)}") from None
    return whole, whole.count() - before


def _rescued(run: Recorded) -> str:
    text, cure = run.text(), "Save them in the project, and list that file under `include`."
    with suppress(OSError):
        path = Path(tempfile.mkdtemp(prefix="tilebuild-"), "tile.recorded.toml")
        write_whole(path, text.encode())
        return f"This run's calls are in {path}. {cure}"
    return f"This run's calls follow. {cure}\n\n{text}"


def _problem(launch: Launched) -> str | None:
    if launch.file and not os.path.exists(launch.file) and not _in_archive(launch.file):
        return f"its file, {launch.file}, is gone; put it in an installed package"
    for name, spec in *launch.call.params, *(launch.call.factory or ()):
        if not _can_be_spelled(spec):
            return f"tile.toml cannot spell the value of {name}"
    return None


def _in_archive(file: str) -> bool:
    return any(parent.is_file() for parent in Path(file).parents)


@cache
def _can_be_spelled(spec: Spec) -> bool:
    parse = values.factory_argument if is_constant(spec) else values.argument
    try:
        text = f"x = {spec_text(spec)}".encode().decode()
        back = parse(parse_document(text, Place())["x"], Place())
    except (ConfigError, UnicodeError):
        return False
    constants = [leaf for leaf in leaves([spec]) if isinstance(leaf, Constant)]
    names = (constant.text for constant in constants if constant.kind == "function")
    return back == spec and not any(name.startswith("__main__:") for name in names)
