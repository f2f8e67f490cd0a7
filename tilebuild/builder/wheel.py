"""A wheel in memory, to be given a bundle and another platform tag."""

import base64
import copy
import csv
import hashlib
import io
import re
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path

from tilebuild.builder import startup
from tilebuild.builder.config.settings import Settings
from tilebuild.bundle.codec import DIRECTORY
from tilebuild.errors import BundleError


class Wheel:
    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            with zipfile.ZipFile(path) as archive:
                self._infos = {i.filename: i for i in archive.infolist() if not i.is_dir()}
                self._files = {name: archive.read(name) for name in self._infos}
        except (OSError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            raise BundleError(f"cannot read {path} as a wheel: {error}") from None
        found = [name for name in self._files if re.fullmatch(r"[^/]+\.dist-info/WHEEL", name)]
        if len(found) != 1 or path.stem.count("-") < 4:
            raise BundleError(f"{path} is not a wheel; give the file that the backend made")
        self._metadata = found[0].removesuffix("WHEEL")

    @property
    def platform(self) -> str:
        return self.path.stem.rpartition("-")[2]

    def unpack(self, root: Path) -> None:
        """Its importable files, as an installer would lay them out."""
        for name, data in self._files.items():
            if not (target := root / _installed(name)).resolve().is_relative_to(root.resolve()):
                raise BundleError(f"{self.path} has a file outside itself, {name}; build it again")
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(data)

    def with_bundle(self, settings: Settings, bundle: Mapping[str, bytes]) -> bytes:
        folder = settings.package.replace(".", "/") + "/"
        inside = next(name for name in self._files if _installed(name).startswith(folder))
        location = f"{inside.removesuffix(_installed(inside))}{folder}{DIRECTORY}/"
        new = {location + name: data for name, data in bundle.items()} | startup.files_for(settings)
        return self.changed((location, startup.file_name(settings)), new, settings.platform_tag)

    def changed(self, removed: tuple[str, ...], new: Mapping[str, bytes], platform: str) -> bytes:
        """Without the files whose paths start so, and with the new ones."""
        # As a prefix, this also drops any signature of RECORD, which would no longer be valid.
        record = self._metadata + "RECORD"
        files = {n: data for n, data in self._files.items() if not n.startswith((*removed, record))}
        files |= new
        tags = self._metadata + "WHEEL"
        files[tags] = re.sub(
            rb"(?m)^(Tag: \S+-)any(?=\s*$)", rb"\g<1>" + platform.encode(), files[tags]
        )
        files = dict(sorted(files.items(), key=lambda f: (f[0].startswith(self._metadata), f[0])))
        rows = [(name, f"sha256={_digest(data)}", len(data)) for name, data in files.items()]
        csv.writer(text := io.StringIO(), lineterminator="\n").writerows([*rows, (record, "", "")])
        files[record] = text.getvalue().encode()

        with zipfile.ZipFile(output := io.BytesIO(), "w") as archive:
            for name, data in files.items():
                info = copy.copy(self._infos.get(name, self._infos[tags]))  # for its date and mode
                info.filename = name
                archive.writestr(info, data, zipfile.ZIP_DEFLATED)
        return output.getvalue()


def _installed(name: str) -> str:
    return re.sub(r"^[^/]+\.data/(pure|plat)lib/", "", name)


def _digest(data: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
