"""What a build and its front-end workers tell each other."""

from dataclasses import dataclass
from pathlib import Path

from tilebuild.bundle.constants import Constant
from tilebuild.bundle.hints import HintValue
from tilebuild.bundle.identity import KernelId
from tilebuild.bundle.model import Annotation, Value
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
    functions: dict[KernelId, KernelId]  # where each was defined; other names for one share it
    notes: list[str]
    failed: dict[str, str]  # why, by module, if the import was lenient
    stamps: dict[str, object]  # of every imported file
    cuda_tile_version: str
    bytecode_versions: list[str]
    identity: str  # the digest of the source of cuda-tile and of tilebuild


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
class Source:
    """Where a worker gets a kernel, and how it knows that it has the right one."""

    gpu: Gpu
    recipe: Recipe
    fingerprint: str | None
    # Digests that together prove the front end's answers equal, the fingerprint first. There are
    # none if it reads something that is not plain.
    code: tuple[str, ...]
    files: tuple[str, ...]  # that hold what it reads


@dataclass(frozen=True)
class KernelInfo:
    source: Source
    name: KernelId
    parameters: dict[str, Annotation]
    scalars: dict[str, str]  # dtypes, from annotations such as `int` and `ct.Constant[int]`
    hints: dict[str, HintValue]
    location: str
    fingerprint: str | None
    plain: bool
    function: KernelId
    multiplies_matrices: bool
    reads_strides: bool
    packages: frozenset[str]  # the top-level ones whose source it reads
    enums: frozenset[str]  # that it reads or takes, each with its bases
    maker: str | None  # the digest of its factory's text
    closure: dict[str, Constant]  # the numbers that a factory's kernel closes over, if it is plain
    open_fingerprint: str | None  # equal for the kernels that differ only in those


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
    plain: bool = True  # those fingerprints tell all about the classes
    reads_strides: bool = False  # some method does
    enums: frozenset[str] = frozenset()
