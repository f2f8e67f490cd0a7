"""What a build and its front-end workers tell each other."""

from dataclasses import dataclass
from pathlib import Path

from tilebuild.bundle.hints import HintValue
from tilebuild.bundle.identity import KernelId
from tilebuild.bundle.model import Annotation, Hints, Value
from tilebuild.cutile.model import Signature, Use
from tilebuild.pretend.cards import Card
from tilebuild.spec.model import Spec
from tilebuild.spec.writer import factory_kernel


@dataclass(frozen=True)
class SourceTree:
    package: str
    directory: Path
    modules: tuple[str, ...]
    built: Path | None = None  # another tree with parts of the package, such as its C extensions
    lenient: bool = False  # a module that does not import is noted, and left out


@dataclass(frozen=True)
class Gpu:
    """What a worker's imports see: a pretend card, or this machine's own."""

    card: Card
    real: bool = False


@dataclass(frozen=True)
class Survey:
    """What a worker found once it had imported the modules."""

    kernels: list[KernelId]
    notes: list[str]
    failed: dict[str, str]  # why, by module, if the import was lenient
    stamps: dict[str, object]  # of every imported file
    cuda_tile_version: str
    bytecode_versions: list[str]


@dataclass(frozen=True)
class Recipe:
    """How a worker gets a kernel: by name, or by calling a factory with these arguments."""

    definition: KernelId
    arguments: tuple[tuple[str, Value], ...] | None = None

    @property
    def name(self) -> KernelId:
        if self.arguments is None:
            return self.definition
        return factory_kernel(self.definition, dict(self.arguments))


@dataclass(frozen=True)
class KernelInfo:
    gpu: Gpu
    recipe: Recipe
    name: KernelId
    parameters: dict[str, Annotation]
    scalars: dict[str, str]  # dtypes, from annotations such as `int` and `ct.Constant[int]`
    hints: dict[str, HintValue]
    location: str
    fingerprint: str | None
    plain: bool
    function: KernelId
    multiplies_matrices: bool
    packages: frozenset[str]  # the top-level ones whose source it reads
    maker: str | None  # the digest of its factory's text

    def batch(self, hints: Hints, runtime: frozenset[str], *signatures: Signature) -> "Batch":
        return Batch(self.gpu, self.recipe, self.fingerprint, hints, runtime, signatures)


@dataclass(frozen=True)
class Guess:
    """A call that the front end takes, or the one that got furthest."""

    params: dict[str, Spec]
    flags: tuple[str, ...]  # bool constants that may be either value
    archs: tuple[str, ...]  # that take it
    problem: str | None


@dataclass(frozen=True)
class Definition:
    """An enum member, a dataclass or a function that tile.toml names."""

    canonical: Value  # a Constant; for a dataclass, a Group without items
    classes: dict[str, str | None]  # fingerprints by name


@dataclass(frozen=True)
class Batch:
    """Variants that are compiled together, into one fatbin for each arch."""

    gpu: Gpu
    kernel: Recipe
    fingerprint: str | None  # the worker checks that this is the kernel that it lowers
    hints: Hints
    runtime: frozenset[str]
    signatures: tuple[Signature, ...]


@dataclass(frozen=True)
class Probe:
    use: Use | None = None  # None if the front end refuses the signature
    flipped_test: str | None = None  # the line where `runtime` changes a compile-time result
