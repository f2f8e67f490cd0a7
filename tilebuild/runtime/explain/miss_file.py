"""With TILEBUILD_MISSES, each new need that missed or was slow goes to a file of this process.

It has a line of JSON for each, with a row of tile.toml: types, marks and constants, and no data.
"""

import json
import os
from contextlib import suppress

from tilebuild.bundle.facts import Call
from tilebuild.runtime.choice import Chooser
from tilebuild.runtime.explain import suggestions
from tilebuild.runtime.explain.needed import needed_by
from tilebuild.runtime.kinds import remember
from tilebuild.spec.writer import header, row_lines

VARIABLE, SUFFIX = "TILEBUILD_MISSES", ".misses.jsonl"
MOST_BYTES = 1 << 20

_noted: dict[object, None] = {}
_names: dict[int, str] = {}  # by process, so that a fork gets a file of its own


def note(kernel: Chooser, call: Call, arch: str, what: str) -> bool:
    """False if a call with its need was noted before."""
    key = needed_by(kernel, call, arch)
    if key in _noted:
        return False
    remember(_noted, key, None)
    if folder := os.environ.get(VARIABLE, "").strip():
        name = kernel.name
        factory = [] if name.arguments is None else [f"factory = {{ {name.arguments} }}"]
        row = row_lines(suggestions.recorded_row(kernel, call, arch)._replace(archs=(arch,)))
        text = "\n".join([header(name.definition), *factory, *row])
        _append(folder, json.dumps({"format": 1, "was": what, "row": text}).encode() + b"\n")
    return True


def _append(folder: str, line: bytes) -> None:
    """A disk that is full or read-only loses the line, and nothing else."""
    process = os.getpid()  # which is the same in many containers
    name = _names.setdefault(process, f"{process}-{os.urandom(8).hex()}{SUFFIX}")
    with suppress(OSError, ValueError):
        os.makedirs(folder, exist_ok=True)
        with open(os.path.join(folder, name), "ab", buffering=0) as file:
            size = file.tell()
            if size + len(line) <= MOST_BYTES and file.write(line) < len(line):
                file.truncate(size)
