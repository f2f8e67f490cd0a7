"""Whether the files that a bundle was built from are still what they were."""

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress

from tilebuild.bundle.reader import Bundle


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def why_stale(bundle: Bundle, read: Callable[[str], bytes] | None = None) -> str | None:
    """`read` gives a file by its path from the package. One that is not there proves nothing."""

    def read_file(name: str) -> bytes:
        with open(os.path.join(os.path.dirname(bundle.place), name), "rb") as file:
            return file.read()

    changed = []
    for name, built in (bundle.manifest.sources | bundle.manifest.settings).items():
        with suppress(OSError):
            changed += [name] * (digest((read or read_file)(name)) != built)
    if not changed:
        return None
    root = os.path.dirname(next(iter(bundle.manifest.settings), ""))
    folder = os.path.abspath(os.path.join(os.path.dirname(bundle.place), root))
    cure = f"Run `tilebuild build {folder}`." if root and not read else "Build its wheel again."
    names = ", ".join(map(os.path.basename, changed))
    return f"the kernels of {bundle.package} are stale: {names} changed after their build. {cure}"
