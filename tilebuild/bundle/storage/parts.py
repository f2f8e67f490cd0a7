"""Finds the parts of a bundle that `split` has divided by arch.

Each part is a whole copy of the package, with one arch's files, in a folder of its own. So a part
can be installed alone, and no two wheels have a file in common.
"""

import os
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from glob import escape, glob
from pathlib import Path
from zipimport import zipimporter

from tilebuild.bundle.model import Manifest
from tilebuild.bundle.storage.codec import DIRECTORY, MANIFEST
from tilebuild.errors import BundleError

Read = Callable[[str], bytes]  # gives a file of a bundle by its name, or raises OSError


def file_stem(distribution: str) -> str:
    return distribution.replace("-", "_")


def folder_of(distribution: str) -> str:
    return f"{file_stem(distribution)}.tilebuild"


def find(location: str, manifest: Manifest, text: bytes, arch: str) -> Read | str:
    """The reader of an arch's files, or why there is none. `text` is the manifest's own."""
    name, is_other = manifest.parts[arch], False
    inside = os.path.join(folder_of(name), *manifest.package.split("."), DIRECTORY)
    for root in _roots(location, name):
        with suppress(OSError, ImportError, EOFError):
            if (read := _reader(root, inside))(MANIFEST) == text:
                return read
            is_other = True
    if is_other:
        return (
            f"{name}, which has the kernels for {arch}, is of another build than {location}, which "
            f"has version {manifest.release}. Upgrade or uninstall the older of the two, so that "
            f"all wheels of {manifest.package} are of one build."
        )
    pin = f"{name}=={manifest.release}"
    return (
        f"The kernels of {manifest.package} for {arch} are in a wheel of their own. Install {pin}."
    )


def _roots(location: str, name: str) -> Iterator[str]:
    """A wheel's parts lie beside it, and an installed package's are on the path."""
    wheel = next((x for x in Path(location).parents if x.suffix == ".whl" and x.is_file()), None)
    if wheel:
        yield from glob(os.path.join(escape(str(wheel.parent)), f"{file_stem(name)}-*.whl"))
    else:
        yield from map(str, Path(location).absolute().parents)
        yield from (folder for folder in sys.path if isinstance(folder, str))


def _reader(root: str, inside: str) -> Read:
    if not os.path.isfile(root):
        return lambda name: Path(root, inside, name).read_bytes()
    archive = zipimporter(root)

    def read(name: str) -> bytes:
        try:
            return archive.get_data(os.path.join(inside, name))
        except (zlib.error, EOFError, ImportError) as error:
            raise BundleError(
                f"{root} is damaged at {name} ({error}); build or fetch it again"
            ) from None

    return read
