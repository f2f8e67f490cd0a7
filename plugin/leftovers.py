"""Removes what an earlier build left in build/. It would get into the wheel, or be imported.

The directory may be anywhere, even the source tree, so only files that a build is known to have
written go, and only while they are as it wrote them.
"""

import hashlib
import json
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from tilebuild.files import write_whole

_LIST = "tilebuild-written.json"


def remember(build_base: str, written: Iterable[Path]) -> None:
    digests = {str(path.absolute()): _digest(path) for path in written if path.is_file()}
    Path(build_base).mkdir(parents=True, exist_ok=True)
    write_whole(Path(build_base, _LIST), json.dumps(digests).encode())


def remove(build_base: str, build_lib: str) -> None:
    with suppress(FileNotFoundError, ValueError):
        for name, digest in json.loads(Path(build_base, _LIST).read_bytes()).items():
            path = Path(name)
            if path.is_relative_to(Path(build_lib).absolute()) and _digest(path) == digest:
                path.unlink()


def _digest(path: Path) -> str | None:
    return hashlib.sha256(path.read_bytes()).hexdigest() if path.is_file() else None
