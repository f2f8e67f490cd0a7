"""Checks what an installer reads of a distribution: its RECORD, and the files that activate it."""

import base64
import csv
import hashlib
from collections.abc import Callable, Iterator
from typing import NamedTuple

from tilebuild.builder.wheels import startup
from tilebuild.bundle.model import Manifest
from tilebuild.bundle.storage.parts import folder_of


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
    listed = {line.partition("/")[0] for line in contents.record.splitlines()}
    arch = next((arch for arch, name in manifest.parts.items() if folder_of(name) in listed), None)
    files = startup.files_of_part(manifest, arch) if arch else startup.files_of(manifest.package)
    for name, expected in files.items():
        is_wanted = manifest.activates or arch is not None
        try:
            found: bytes | None = contents.read(name)
        except OSError:
            found = None
        is_optional = not name.endswith(".pth") and manifest.toolchain.get(
            "tilebuild", ""
        ).startswith("0.3.")
        if found is None and is_wanted and not is_optional:
            yield f"{name} is missing, so installing it would not activate the pack; build it again"
        elif found is not None and not is_wanted:
            yield f"{name} would activate a bundle that was built without `activate = true`"
        elif found not in (None, expected):
            yield f"{name} is not what tilebuild writes, and Python runs it; build it again"


def _digest(data: bytes, algorithm: str) -> str:
    digest = base64.urlsafe_b64encode(hashlib.new(algorithm, data).digest()).rstrip(b"=")
    return f"{algorithm}={digest.decode()}"
