"""Checks what an installer reads of a distribution: its RECORD, and the file that activates it."""

import base64
import csv
import hashlib
from collections.abc import Callable, Iterator
from typing import NamedTuple

from tilebuild.builder import startup
from tilebuild.bundle.model import Manifest


class Contents(NamedTuple):
    record: str  # the text of RECORD
    read: Callable[[str], bytes]  # raises OSError
    members: list[str] | None  # of a wheel; None for an installed distribution


def problems_of(contents: Contents, manifest: Manifest) -> Iterator[str]:
    rows = {row[0]: row[1] for row in csv.reader(contents.record.splitlines()) if row[1:]}
    for name, digest in rows.items():
        try:
            if digest and _digest(contents.read(name), digest.partition("=")[0]) != digest:
                yield f"{name} is not the file that RECORD lists; build or fetch it again"
        except (OSError, ValueError):
            yield f"{name} is listed in RECORD, and is missing; build or fetch it again"
    for name in contents.members or ():
        is_exempt = name.endswith(("/", ".dist-info/RECORD", ".dist-info/RECORD.jws", ".p7s"))
        if not (is_exempt or rows.get(name)):
            yield f"{name} is in the wheel, and RECORD has no digest of it; build it again"
    yield from _of_startup(contents, manifest)


def _of_startup(contents: Contents, manifest: Manifest) -> Iterator[str]:
    for name, expected in startup.files_of(manifest.package).items():
        try:
            found: bytes | None = contents.read(name)
        except OSError:
            found = None
        if found is None and manifest.activates:
            yield f"{name} is missing, so installing it would not activate the pack; build it again"
        elif found is not None and not manifest.activates:
            yield f"{name} would activate a bundle that was built without `activate = true`"
        elif found not in (None, expected):
            yield f"{name} is not what tilebuild writes, and Python runs it; build it again"


def _digest(data: bytes, algorithm: str) -> str:
    digest = base64.urlsafe_b64encode(hashlib.new(algorithm, data).digest()).rstrip(b"=")
    return f"{algorithm}={digest.decode()}"
