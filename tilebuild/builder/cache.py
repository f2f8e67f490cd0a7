"""Compiled fatbins and the front end's answers, each by the digest of all that went into it.

Many builds may share one cache.
"""

import hashlib
import json
import os
import re
import time
import zlib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from tilebuild.builder.compile.toolchain import Compiled
from tilebuild.bundle.model import Resources
from tilebuild.files import TEMPORARY, write_whole

_ANSWERS = "answers"


@dataclass(frozen=True)
class Item:
    path: Path
    size: int
    last_used: float

    @property
    def is_answer(self) -> bool:
        return self.path.parent.name == _ANSWERS


class Cache:
    def __init__(self, directory: str | Path | None = None) -> None:
        home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
        directory = directory or os.environ.get("TILEBUILD_CACHE_DIR") or Path(home, "tilebuild")
        self.directory = Path(os.path.expanduser(directory)).absolute()
        self.write_error: OSError | None = None

    def get(self, key: str) -> Compiled | None:
        if (body := self._read(self._path(key))) is None:
            return None
        header, length, seconds, rest = body.split(b"\n", 3)
        resources = {
            symbol: Resources(registers=registers, shared=shared, stack=stack)
            for symbol, (registers, shared, stack) in json.loads(header).items()
        }
        plain = zlib.decompress(rest[int(length) :])
        return Compiled(rest[: int(length)], resources, plain, float(seconds))

    def put(self, key: str, compiled: Compiled) -> None:
        header = {s: [r.registers, r.shared, r.stack] for s, r in compiled.resources.items()}
        head = f"{json.dumps(header)}\n{len(compiled.fatbin)}\n{compiled.seconds}\n".encode()
        self._write(self._path(key), head + compiled.fatbin + zlib.compress(compiled.plain, 1))

    def get_answer(self, key: str) -> bytes | None:
        return self._read(self.directory / _ANSWERS / key)

    def put_answer(self, key: str, answer: bytes) -> None:
        self._write(self.directory / _ANSWERS / key, answer)

    def items(self) -> list[Item]:
        """The least recently used first."""
        items = []
        for path in *self.directory.glob("v1/??/*"), *self.directory.glob(f"{_ANSWERS}/*"):
            # Files with other names were not written by tilebuild, and are left alone.
            if re.fullmatch(rf"[0-9a-f]{{64}}|{TEMPORARY}\w{{8}}", path.name):
                with suppress(OSError):
                    status = path.stat()
                    items.append(Item(path, status.st_size, status.st_mtime))
        return sorted(items, key=lambda item: item.last_used)

    def prune(self, max_size: int | None, max_age: float | None) -> list[Item]:
        """Remove the oldest entries until both limits hold, and what killed builds left."""
        items, removed, now = self.items(), [], time.time()
        size = sum(item.size for item in items)
        for item in items:
            if item.path.name.startswith(TEMPORARY):
                goes = now - item.last_used > 3600  # a running build may be writing a newer one
            else:
                goes = max_size is not None and size > max_size
                goes |= max_age is not None and now - item.last_used >= max_age
            if goes:
                item.path.unlink(missing_ok=True)
                size -= item.size
                removed.append(item)
        return removed

    def _read(self, path: Path) -> bytes | None:
        """Returns None for a missing or damaged entry, so that it is made again."""
        try:
            digest, _, body = path.read_bytes().partition(b"\n")
        except OSError:
            return None
        if digest != _digest(path.name, body):
            return None
        with suppress(OSError):
            os.utime(path)
        return body

    def _write(self, path: Path, body: bytes) -> None:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            write_whole(path, _digest(path.name, body) + b"\n" + body)
        except OSError as error:
            # This only slows the next build, so it is reported and not raised.
            self.write_error = error

    def _path(self, key: str) -> Path:
        return self.directory / "v1" / key[:2] / key


def _digest(key: str, body: bytes) -> bytes:
    return hashlib.sha256(key.encode() + body).hexdigest().encode()
