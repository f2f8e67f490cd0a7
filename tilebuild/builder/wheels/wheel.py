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
from email import message_from_bytes
from pathlib import Path

from tilebuild.builder.config.settings import Settings
from tilebuild.builder.wheels import sbom, startup
from tilebuild.bundle.reader import Bundle
from tilebuild.bundle.storage.codec import DIRECTORY
from tilebuild.errors import BundleError


class Wheel:
    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            with zipfile.ZipFile(path) as archive:
                self._infos = {i.filename: i for i in archive.infolist() if not i.is_dir()}
                self.files = {name: archive.read(name) for name in self._infos}
        except (OSError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            raise BundleError(f"cannot read {path} as a wheel: {error}") from None
        found = [name for name in self.files if re.fullmatch(r"[^/]+\.dist-info/WHEEL", name)]
        if len(found) != 1 or path.stem.count("-") < 4:
            raise BundleError(f"{path} is not a wheel; give the file that the backend made")
        self.metadata = found[0].removesuffix("WHEEL")

    @property
    def platform(self) -> str:
        return self.path.stem.rpartition("-")[2]

    @property
    def name(self) -> str:
        return str(message_from_bytes(self.files.get(self.metadata + "METADATA", b""))["Name"])

    @property
    def version(self) -> str:
        return self.path.stem.split("-")[1]

    def unpack(self, root: Path) -> None:
        """Its importable files, as an installer would lay them out."""
        for name, data in self.files.items():
            if not (target := root / installed(name)).resolve().is_relative_to(root.resolve()):
                raise BundleError(f"{self.path} has a file outside itself, {name}; build it again")
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(data)

    def with_bundle(self, settings: Settings, bundle: Mapping[str, bytes]) -> bytes:
        folder = settings.package.replace(".", "/") + "/"
        inside = next(name for name in self.files if installed(name).startswith(folder))
        location = f"{inside.removesuffix(installed(inside))}{folder}{DIRECTORY}/"
        new = {location + name: data for name, data in bundle.items()} | startup.files_for(settings)
        manifest = Bundle(location, bundle.__getitem__).manifest
        new[self.metadata + sbom.FILE] = sbom.sbom_of(
            manifest, self.name, self.version, manifest.archs
        )
        return self.changed(
            (location, *startup.files_of(settings.package)), new, settings.platform_tag
        )

    def changed(self, removed: tuple[str, ...], new: Mapping[str, bytes], platform: str) -> bytes:
        """Without the files whose paths start so, and with the new ones."""
        files = {name: data for name, data in self.files.items() if not name.startswith(removed)}
        files |= new
        tags = self.metadata + "WHEEL"
        files[tags] = re.sub(
            rb"(?m)^(Tag: \S+-)any(?=\s*$)", rb"\g<1>" + platform.encode(), files[tags]
        )
        return self.archive(files, self.metadata)

    def archive(self, files: Mapping[str, bytes], metadata: str) -> bytes:
        """A wheel of these files, whose .dist-info is `metadata`, with a new RECORD."""
        # As a prefix, this also drops any signature of RECORD, which would no longer be valid.
        record, tags = metadata + "RECORD", self.metadata + "WHEEL"
        names = (name for name in files if not name.startswith(record))
        files = {n: files[n] for n in sorted(names, key=lambda n: (n.startswith(metadata), n))}
        rows = [(name, f"sha256={_digest(data)}", len(data)) for name, data in files.items()]
        csv.writer(text := io.StringIO(), lineterminator="\n").writerows([*rows, (record, "", "")])
        files[record] = text.getvalue().encode()

        with zipfile.ZipFile(output := io.BytesIO(), "w") as archive:
            for name, data in files.items():
                # For its date and mode. A part has the file inside one more folder.
                old = self._infos.get(name) or self._infos.get(name.partition("/")[2])
                info = copy.copy(old or self._infos[tags])
                info.filename = name
                archive.writestr(info, data, zipfile.ZIP_DEFLATED)
        return output.getvalue()


def installed(name: str) -> str:
    return re.sub(r"^[^/]+\.data/(pure|plat)lib/", "", name)


def _digest(data: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
