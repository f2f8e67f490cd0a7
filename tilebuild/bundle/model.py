"""Kernels and their variants.

The records are named tuples: every process that launches a kernel imports them, and they cost a
fraction of a dataclass's time to define.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from enum import StrEnum
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar, cast

from tilebuild.bundle.constants import Constant, DType, import_name
from tilebuild.bundle.exclusion import Exclusion
from tilebuild.bundle.expressions import Lifting
from tilebuild.bundle.identity import KernelId

Leaf = TypeVar("Leaf", covariant=True)
Old = TypeVar("Old")
New = TypeVar("New")


class Dim(NamedTuple):
    """What is known or assumed of an extent or a stride, in elements."""

    value: int | None = None
    divisor: int = 1

    def implies(self, other: "Dim") -> bool:
        if other.value is not None:
            return self.value == other.value
        return (self.divisor if self.value is None else self.value) % other.divisor == 0


class Lifted(NamedTuple):
    """The values for which a scalar does what the constant that it replaces would."""

    low: int | None = None
    high: int | None = None
    divisor: int = 1
    at_most: int | None = None  # in format 2: the position of another that it does not exceed


class Scalar(NamedTuple):
    dtype: str
    lifted: Lifted | None = None  # if `generalize` made it of a constant


class Array(NamedTuple):
    """All that a variant assumes of an array, or of each array of a list."""

    dtype: str
    is_list: bool
    wide: bool  # indexed with int64
    base: int  # the address is a multiple of this many bytes
    distinct: bool
    shape: tuple[Dim, ...]
    strides: tuple[Dim, ...]
    alias_groups: tuple[int, ...] = ()


class Group(NamedTuple, Generic[Leaf]):
    """A tuple, or an instance of the dataclass `cls`."""

    items: tuple["Leaf | Group[Leaf]", ...]
    cls: str = ""
    fields: tuple[str, ...] = ()


ParamLeaf: TypeAlias = Scalar | Constant | Array
Param: TypeAlias = ParamLeaf | Group[ParamLeaf]
Value: TypeAlias = Constant | Group[Constant]

# Hints for one arch: sorted, and without those that are at their default.
Hints = tuple[tuple[str, int], ...]


# Some of what tells cards of one arch apart: `name`, `multiprocessors`, `memory` (GiB), `l2` (MiB).
Figures = tuple[tuple[str, int | str], ...]


class Annotation(NamedTuple):
    """What a parameter's Python annotation tells the compiler."""

    constant: bool = False
    wide: bool = False  # an int64 scalar, or an array indexed with int64
    static_shape: tuple[int, ...] = ()
    static_strides: tuple[int, ...] = ()
    items: tuple["Annotation", ...] = ()  # of a tuple; a lone one stands for every item

    def item(self, index: int) -> "Annotation":
        return self.items[index % len(self.items)] if self.items else self


class FileRef(NamedTuple):
    name: str
    sha256: str
    span: tuple[int, ...] = ()  # of a fatbin in a block: where it starts and stops, once unpacked


class Resources(NamedTuple):
    registers: int
    shared: int  # bytes a block
    stack: int  # bytes a thread of local memory, which is where registers spill


class Kind(StrEnum):
    """Why a variant was built. The value is its name in a bundle and in reports."""

    LISTED = "listed"  # a row of tile.toml, on one rung of the ladder
    EXACT = "exact"  # one recorded call, with its own constants and layout
    GENERAL = "general"  # many calls, with their constants lifted
    BETTER_ALIGNED = "better-aligned"  # in release 0.3, a general one for rounder sizes
    ANY_LAYOUT = "any-layout"  # a general one that assumes nothing of its arrays
    FIXED_LOOP = "fixed-loop"  # a general one that knows how often a loop runs
    SINGLE_PASS = "single-pass"  # a general one whose persistent loop runs at most once


class Change(NamedTuple):
    """What `optimize` or `tune` did to a variant."""

    hints: Hints  # those that it was compiled with; its own `hints` are what a call asks for
    why: str
    grids: tuple[int, ...] = ()  # the classes of grids that it is for; without any it is for all


class Variant(NamedTuple):
    kind: Kind
    params: tuple[Param, ...]
    hints: Hints
    layout: str
    priority: int  # of the valid variants, dispatch takes the lowest
    order: int  # the index of its row in tile.toml
    symbol: str
    fatbin: FileRef
    resources: Resources
    bytecode: str | None = None  # its digest; release 0.1 wrote none
    side_arrays: tuple[int, ...] = ()  # indices, among its arrays, of those that need no alignment
    jit_padding: bool = False  # its loads leave padding undetermined, as the JIT's do
    lifting: Lifting | None = None  # release 0.2 lifted constants without one
    card: Figures = ()  # those that its code may depend on
    change: Change | None = None
    # For each lifted integer: its position, and its least and greatest value in the rows served.
    sizes: tuple[tuple[int, int, int], ...] = ()
    unbound: "Variant | None" = None  # the open variant that it was made from; it is not stored

    @property
    def grids(self) -> tuple[int, ...]:
        """Only a variant that `tune` added has any."""
        return self.change.grids if self.change else ()


class Refusal(NamedTuple):
    """Calls for which the compiler makes no code, under the JIT either."""

    arch: str
    params: tuple[Param, ...]
    lifting: Lifting | None
    hints: Hints
    message: str
    timed_out: bool


class Timing(NamedTuple):
    mean_us: float
    error_margin_us: float
    num_samples: int


class TimedSearch(NamedTuple):
    """A search that ran on a real GPU."""

    arch: str
    kind: str  # the dtypes of its arguments, and its constants that are no integers
    sizes: tuple[tuple[str, tuple[int, ...]], ...]  # extents and integers, by parameter
    timings: tuple[tuple[str, Timing], ...]  # by the text of each config
    # The integers that differ among the configs, by parameter, in the order of `timings`.
    varying: tuple[tuple[str, tuple[int, ...]], ...] = ()


class KernelEntry(NamedTuple):
    """A kernel in a bundle. Its variants are in shards that are read as calls need them."""

    name: KernelId
    parameters: dict[str, Annotation]
    watched: tuple[tuple[int, ...], ...]  # for each parameter, the numbers that a variant fixes
    selectors: tuple[int, ...]  # the parameters whose constants say which shard holds a variant
    shards: dict[str, tuple[FileRef, ...]]  # by arch
    classes: dict[str, str | None]  # fingerprints of the enums and dataclasses among its arguments
    # The rest serves to word the tile.toml lines that a NoVariantError suggests.
    layouts: tuple[str, ...]
    hint_names: tuple[str, ...]
    table_key: str | None  # a table to which a config row can be added that inherits nothing
    any_hints: bool = False  # a call whose hints were not built may run with others
    searches: tuple[TimedSearch, ...] = ()
    closure: tuple[str, ...] = ()  # the numbers that its variants leave open; see `closures`
    reads_strides: bool = False  # as numbers, so one that addresses nothing must be passed as it is
    refusals: tuple[Refusal, ...] = ()


class ManifestKernel(NamedTuple):
    file: FileRef
    fingerprint: str | None
    function: str | None = None  # module:qualified.name; with it, each variant has a `bytecode`
    plain: bool = False  # whether an equal fingerprint proves equal code
    maker: str | None = None  # the digest of its factory's text
    enums: frozenset[str] = frozenset()  # with their bases; no release before 0.4 wrote them

    def has_enums(self, enums: frozenset[str]) -> bool:
        """Whether these live enums have the bases that they had in the build, if that is known."""
        return not self.enums or enums <= self.enums


class Manifest(NamedTuple):
    format: int
    needs: str  # the oldest tilebuild that reads the format
    package: str
    host: str
    archs: tuple[str, ...]
    toolchain: dict[str, str]
    kernels: dict[KernelId, ManifestKernel]
    sources: dict[str, str]  # digests of the imported modules, by path from the package
    activates: bool = False  # the installed wheel activates it
    libraries: Mapping[str, str] = {}  # the version of each other distribution that has its kernels
    helpers: tuple[str, ...] = ()  # the top-level packages whose source the fingerprints read
    # Each stands for the kernels of a factory that differ only in the numbers they close over.
    factories: Mapping[KernelId, ManifestKernel] = {}
    excluded: tuple[Exclusion, ...] = ()
    generalizes: bool = False  # what tile.toml says for the kernels that it does not list
    parts: Mapping[str, str] = {}  # after `split`: by arch, the distribution that has its files
    release: str = ""  # and the version of those
    split_from: str = ""  # a digest of the whole wheel, so that no two builds look alike


def leaves(params: Iterable[Old | Group[Old]]) -> Iterator[Old]:
    for param in params:
        if isinstance(param, Group):
            yield from cast(Iterator[Old], leaves(param.items))
        else:
            yield param


def is_constant(param: object) -> bool:
    return all(isinstance(leaf, Constant) for leaf in leaves([param]))


def map_leaves(param: object, change: Callable[[Old], New]) -> New | Group[New]:
    if isinstance(param, Group):
        items = tuple(map_leaves(item, change) for item in param.items)
        return Group(items, param.cls, param.fields)
    return change(cast(Old, param))


def value_of(param: Any, dtype: Callable[[str], Any] = DType) -> Any:
    """The Python object that a constant stands for. `dtype` makes one of a dtype's name."""
    if isinstance(param, Constant):
        return dtype(param.text) if param.kind == "dtype" else param.value()
    items = tuple(value_of(item, dtype) for item in param.items)
    if param.cls:
        return import_name(param.cls)(**dict(zip(param.fields, items, strict=True)))
    return items


def arch_number(arch: str) -> int:
    return int(arch.removeprefix("sm_"))


def ordered_pairs(params: Sequence[Param]) -> set[tuple[int, int]]:
    """The position of each parameter that has an `at_most`, with that."""
    lifted = ((i, p.lifted) for i, p in enumerate(params) if isinstance(p, Scalar) and p.lifted)
    return {(i, values.at_most) for i, values in lifted if values.at_most is not None}


def runtime_names(parameters: Mapping[str, Annotation], params: Iterable[Param]) -> frozenset[str]:
    """The ct.Constant parameters that these pass at run time."""
    pairs = zip(parameters.items(), params, strict=False)  # a closure's numbers may follow
    return frozenset(name for (name, note), p in pairs if note.constant and isinstance(p, Scalar))
