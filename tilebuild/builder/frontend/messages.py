"""What a build and its front-end workers tell each other."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tilebuild.bundle import spelling
from tilebuild.bundle.hints import HintValue
from tilebuild.bundle.model import Annotation, Hints, Param


@dataclass(frozen=True)
class Sources:
    package: str
    directory: Path
    modules: tuple[str, ...]
    built: Path | None = None  # another tree with parts of the package, such as its C extensions


@dataclass(frozen=True)
class KernelRef:
    name: str  # module:name, of a kernel, a function or a factory
    factory: tuple[tuple[str, Any], ...] | None = None

    def __str__(self) -> str:
        if self.factory is None:
            return self.name
        return spelling.factory_name(self.name, dict(self.factory))


@dataclass(frozen=True)
class KernelInfo:
    ref: KernelRef
    parameters: dict[str, Annotation]
    scalars: dict[str, str]  # dtypes, from annotations such as `int` and `ct.Constant[int]`
    hints: dict[str, HintValue]
    location: str
    fingerprint: str | None
    why_no_fingerprint: str
    multiplies_matrices: bool


@dataclass(frozen=True)
class Definition:
    """An enum member, a dataclass or a function that tile.toml names."""

    canonical: Any  # a Constant; for a dataclass, a Group without items
    classes: dict[str, str | None]  # fingerprints by name


@dataclass(frozen=True)
class Signature:
    symbol: str
    params: tuple[Param, ...]


@dataclass(frozen=True)
class Module:
    """Variants that are compiled together, into one fatbin for each arch."""

    kernel: KernelRef
    hints: Hints
    runtime: frozenset[str]
    signatures: tuple[Signature, ...]
