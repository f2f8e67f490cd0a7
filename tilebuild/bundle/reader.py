"""Reads a bundle, a file at a time, and checks each file against its digest."""

import hashlib
import json
import os
import zlib
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any, TypeVar

from tilebuild.bundle.expressions import Lifting, widest_literal
from tilebuild.bundle.identity import KernelId
from tilebuild.bundle.model import FileRef, KernelEntry, Manifest, Variant
from tilebuild.bundle.storage import blocks, codec
from tilebuild.errors import BundleError
from tilebuild.version import VERSION

if TYPE_CHECKING:
    from tilebuild.bundle.moved import Move

T = TypeVar("T")

_REMEDY = "Reinstall the package, or rebuild it with `tilebuild build`."


class Bundle:
    """The bundle at `location`. `read` gives a file's bytes by name, or raises OSError.
    `imported_as` is the name that its package has here."""

    def __init__(
        self, location: str, read: Callable[[str], bytes] | None = None, imported_as: str = ""
    ) -> None:
        self.location = location
        self._read = read or self._read_file
        self._entries: dict[str, KernelEntry] = {}
        self._shards: dict[FileRef, list[Variant]] = {}
        self._parts: dict[str, Callable[[str], bytes]] = {}
        self.manifest = self._decode(
            codec.MANIFEST, text := self._bytes(codec.MANIFEST), self._manifest
        )
        self.missing: dict[str, str] = {}  # by arch, what to say of a part that is not here
        for arch in self.manifest.parts:
            from tilebuild.bundle.storage import parts

            if isinstance(found := parts.find(location, self.manifest, text, arch), str):
                self.missing[arch] = found
            else:
                self._parts[arch] = found
        self.unsound: list[Variant] = []  # those read so far that are never launched
        self._move: Move | None = None
        if imported_as not in ("", self.manifest.package):
            from tilebuild.bundle import moved

            self._move = moved.Move(self.manifest.package, imported_as)
            self.manifest = self._move.manifest(self.manifest)
        self.package, self.host = self.manifest.package, self.manifest.host
        self.archs = tuple(arch for arch in self.manifest.archs if arch not in self.missing)
        self.kernels, self.factories = self.manifest.kernels, self.manifest.factories
        self.by_fingerprint: dict[str | None, list[KernelId]] = {}
        for name, kernel in self.kernels.items():
            self.by_fingerprint.setdefault(kernel.fingerprint, []).append(name)

    def entry(self, name: str) -> KernelEntry:
        if name not in self._entries:
            ref = (self.kernels.get(KernelId(name)) or self.factories[KernelId(name)]).file
            entry = self._decode(ref.name, self.read(ref), codec.decode_entry)
            if entry.name != name:
                raise BundleError(
                    f"{self.location}/{codec.MANIFEST} is damaged: it lists the kernel "
                    f"{entry.name} as {name}. {_REMEDY}"
                )
            shards = {arch: refs for arch, refs in entry.shards.items() if arch not in self.missing}
            entry = entry._replace(shards=shards)
            self._entries[name] = self._move.entry(entry) if self._move else entry
        return self._entries[name]

    def distinct_variants(self, arch: str) -> Iterator[tuple[KernelId, Variant]]:
        """Each compiled variant once, with its kernel's or its factory's name."""
        symbols = set[str]()
        for name in *self.kernels, *self.factories:
            for variant in self.variants(self.entry(name), arch):
                if variant.symbol not in symbols:
                    symbols.add(variant.symbol)
                    yield name, variant

    def candidates(self, entry: KernelEntry, arch: str, selectors: Sequence[Any]) -> list[Variant]:
        """The variants that can have these constants for the entry's selectors, and some others."""
        refs = entry.shards.get(arch)
        if move := self._move:
            selectors = [*map(type(move)(move.new, move.old).param, selectors)]
        return self._shard(refs[codec.shard_of(selectors, len(refs))]) if refs else []

    def variants(self, entry: KernelEntry, arch: str) -> Iterator[Variant]:
        for ref in entry.shards.get(arch, ()):
            yield from self._shard(ref)

    def fatbin(self, ref: FileRef) -> bytes:
        try:
            return blocks.unpacked(self.read(ref), *ref.span) if ref.span else self.read(ref)
        except (ValueError, TypeError) as error:
            raise BundleError(
                f"{self.location}/{ref.name} is malformed ({error}). {_REMEDY}"
            ) from None
        except ImportError:
            raise BundleError(
                f"{self.location} is compressed, and this Python was built without its module "
                "lzma. Use a Python that has it."
            ) from None

    def read(self, ref: FileRef) -> bytes:
        data = self._bytes(ref.name)
        if hashlib.sha256(data).hexdigest() != ref.sha256:
            raise BundleError(
                f"{self.location}/{ref.name} was cut short or altered: its SHA-256 is not the one "
                f"that the bundle records. {_REMEDY}"
            )
        return data

    def _shard(self, ref: FileRef) -> list[Variant]:
        if ref not in self._shards:
            variants = self._decode(ref.name, self.read(ref), codec.decode_shard)
            self.unsound += filter(_is_unsound, variants)
            variants = [variant for variant in variants if variant not in self.unsound]
            self._shards[ref] = [*map(self._move.variant, variants)] if self._move else variants
        return self._shards[ref]

    def _manifest(self, data: Any) -> Manifest:
        number = data["format"]
        if type(number) is not int or number < 1:
            raise ValueError(f"{number!r} is no format number")
        if number > codec.FORMAT:
            raise BundleError(
                f"{self.location} has bundle format {number}, and tilebuild {VERSION} reads up "
                f"to {codec.FORMAT}. Upgrade tilebuild to {data.get('needs', 'a later release')}."
            )
        return codec.decode_manifest(data)

    def _decode(self, name: str, data: bytes, decode: Callable[[Any], T]) -> T:
        try:
            is_compressed = name.endswith(codec.COMPRESSED_JSON)
            return decode(json.loads(zlib.decompress(data) if is_compressed else data))
        except (
            zlib.error,
            ValueError,
            TypeError,
            LookupError,
            AttributeError,
            RecursionError,
        ) as error:
            cause = f"{type(error).__name__}: {error}"
            raise BundleError(f"{self.location}/{name} is malformed ({cause}). {_REMEDY}") from None

    def _bytes(self, name: str) -> bytes:
        if not isinstance(name, str) or name.startswith(".") or set(name) & set("/\\\0"):
            raise BundleError(
                f"{self.location} names the file {name!r}, which is outside the bundle. {_REMEDY}"
            )
        try:
            return self._parts.get(codec.arch_of(name), self._read)(name)
        except OSError as error:
            cause = error.strerror or error
            raise BundleError(f"cannot read {self.location}/{name}: {cause}. {_REMEDY}") from None

    def _read_file(self, name: str) -> bytes:
        with open(os.path.join(self.location, name), "rb") as file:
            return file.read()


def _is_unsound(variant: Variant) -> bool:
    """Release 0.3 built variants that compute with literals which a launch takes for negative."""
    return bool(variant.lifting and _has_wide_literal(variant.lifting))


@lru_cache(maxsize=256)  # the variants of a family share theirs
def _has_wide_literal(lifting: Lifting) -> bool:
    return any(widest_literal(expression) >= 2**63 for expression in lifting.expressions())
