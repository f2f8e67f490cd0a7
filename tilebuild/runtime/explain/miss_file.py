"""With TILEBUILD_MISSES, each new need that missed or was slow goes to a file of this process.

It has a line of JSON for each, with a row of tile.toml: types, marks and constants, and no data.
The line's count is written again in place as it grows.
"""

import atexit
import json
import os
import time
from collections.abc import Callable
from contextlib import suppress

from tilebuild.bundle.facts import Call
from tilebuild.runtime import packages
from tilebuild.runtime.choice import Chooser
from tilebuild.runtime.explain import suggestions
from tilebuild.runtime.explain.needed import needed_by
from tilebuild.runtime.log import misses_folder
from tilebuild.runtime.remembering import remember
from tilebuild.spec.writer import header, row_lines

SUFFIX = ".misses.jsonl"
MOST_BYTES = 1 << 20
_COUNT_WIDTH, _SECONDS = 12, 1.0

_names: dict[int, str] = {}  # by process, so that a fork gets a file of its own


class _Line:
    def __init__(self, folder: str, start: bytes) -> None:
        """`start` is its text up to the count."""
        name = _names.setdefault(os.getpid(), _new_name())
        self._path, self._start = os.path.abspath(os.path.join(folder, name)), start
        self._count, self._written, self._due = 0, 1, 0.0
        self._place = _append(self._path, self._text(1))

    def count(self) -> None:
        self._count += 1
        # A process may be killed, so the count is never far behind.
        if self._count >= 2 * self._written or time.monotonic() > self._due:
            self.write()

    def write(self) -> None:
        self._due = time.monotonic() + _SECONDS
        if self._count > self._written:
            if self._place is not None and not self._is_rewritten(self._place):
                # The file was moved away or emptied, and the launches so far went with it.
                self._count -= self._written
                self._place = _append(self._path, self._text(self._count))
            self._written = self._count

    def disown(self) -> None:
        self._place = None

    def _is_rewritten(self, place: int) -> bool:
        with suppress(OSError), open(self._path, "r+b", buffering=0) as file:
            if os.pread(file.fileno(), len(self._start), place) == self._start:
                return bool(os.pwrite(file.fileno(), self._text(self._count), place))
        return False

    def _text(self, count: int) -> bytes:
        return b"%s%*d}\n" % (self._start, _COUNT_WIDTH, count)


_noted: dict[object, _Line | None] = {}


def note(kernel: Chooser, call: Call, arch: str, what: str) -> bool:
    """False if a call with its need was noted before."""
    key, line = needed_by(kernel, call, arch), None
    if key in _noted:
        return False
    if folder := misses_folder():
        name = kernel.name
        factory = [] if name.arguments is None else [f"factory = {{ {name.arguments} }}"]
        row = row_lines(suggestions.recorded_row(kernel, call, arch)._replace(archs=(arch,)))
        text = "\n".join([header(name.definition), *factory, *row])
        # A pack with other kernels of the same library is the one that lacks this one.
        root, bundles = name.module.partition(".")[0], kernel.bundles
        own = [b for b in bundles if any(k.module.partition(".")[0] == root for k in b.kernels)]
        pack = next((bundle.package for bundle in own or bundles), None)
        version = pack and packages.version_of(pack)
        data = {"format": 1, "was": what, "pack": pack, "version": version, "row": text}
        with suppress(OSError):  # the working directory may be gone
            line = _Line(folder, f'{json.dumps(data)[:-1]}, "count": '.encode())
    remember(_noted, key, line)
    return True


def counter_for(kernel: Chooser, call: Call, arch: str) -> Callable[[], None]:
    """What counts one more launch of a call that was noted."""
    line = _noted.get(needed_by(kernel, call, arch))
    return line.count if line else lambda: None


def _new_name() -> str:
    """A process's id is the same in many containers."""
    return f"{os.getpid()}-{os.urandom(8).hex()}{SUFFIX}"


def _append(path: str, line: bytes) -> int | None:
    """Where the line starts. A disk that is full or read-only loses it, and nothing else."""
    with suppress(OSError, ValueError):
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(path, "ab", buffering=0) as file:
            if (size := file.tell()) + len(line) <= MOST_BYTES:
                if file.write(line) == len(line):
                    return file.tell() - len(line)
                file.truncate(size)
    return None


@atexit.register
def _write_counts() -> None:
    for line in filter(None, [*_noted.values()]):
        line.write()


def _leave_to_the_parent() -> None:
    for line in filter(None, _noted.values()):
        line.disown()
    _noted.clear()


os.register_at_fork(after_in_child=_leave_to_the_parent)
