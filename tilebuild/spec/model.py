"""What tile.toml can say, as types. The parser makes these, and the writer spells them."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from types import MappingProxyType
from typing import Generic, NamedTuple, TypeAlias, TypeVar

from tilebuild.bundle.constants import Constant
from tilebuild.bundle.hints import HintValue
from tilebuild.bundle.identity import KernelId
from tilebuild.bundle.model import Dim, Group, Scalar, TimedSearch, Value, leaves, map_leaves
from tilebuild.spec.place import Place

T = TypeVar("T", covariant=True)


class Seen(NamedTuple):
    """Where an array departs from `aligned` on the rung `seen`."""

    base: int | None = None
    distinct: bool | None = None
    strides: tuple[Dim, ...] | None = None


class ArraySpec(NamedTuple):
    """An array as tile.toml gives it."""

    dtype: str
    shape: tuple[Dim, ...]  # a divisor is a mark for the rung `seen`
    strides: tuple[int | None, ...]  # the fixed ones
    contiguous: int
    is_list: bool = False
    wide: bool = False
    layout: str | None = None
    seen: Seen | None = None
    alias_groups: tuple[int, ...] = ()

    def marked(self) -> bool:
        """Whether it has a mark, which says what held in a recorded call."""
        return self.seen is not None or any(dim.divisor > 1 for dim in self.shape)

    def unmarked(self) -> "ArraySpec":
        return self._replace(shape=tuple(Dim(dim.value) for dim in self.shape), seen=None)

    def transposed(self) -> "ArraySpec":
        """Contiguous on the other of its last two axes, unless its layout or a stride is fixed."""
        rank, free = len(self.shape), all(stride is None for stride in self.strides)
        if rank < 2 or self.contiguous < rank - 2 or self.layout or not free:
            return self
        return self._replace(contiguous=2 * rank - 3 - self.contiguous)


SpecLeaf: TypeAlias = Scalar | Constant | ArraySpec
Spec: TypeAlias = SpecLeaf | Group[SpecLeaf]


class Axis(NamedTuple, Generic[T]):
    """The values that one key of a row takes."""

    values: tuple[T, ...]
    place: Place = Place()


class Row(NamedTuple):
    """A row builds the product of its axes."""

    place: Place = Place()
    params: Mapping[str, Axis[Spec]] = MappingProxyType({})  # args and constants
    types: Mapping[str, Axis[str]] = MappingProxyType({})
    hints: Mapping[str, Axis[HintValue]] = MappingProxyType({})
    factory: Mapping[str, Axis[Value]] | None = None
    runtime: Mapping[str, Axis[str]] = MappingProxyType({})
    archs: tuple[str, ...] | None = None
    layouts: tuple[str, ...] | None = None
    together: Mapping[str, Axis[Value]] = MappingProxyType({})  # one axis, over several constants
    candidate: bool = False  # of a search, so it is left out if it does not compile
    recorded: bool = False  # its calls were recorded, whether or not they carry a mark

    def over(self, base: "Row") -> "Row":
        """This config row with its table's axes, except those that it names itself."""
        archs = base.archs or self.archs
        if base.archs and self.archs:
            archs = tuple(arch for arch in self.archs if arch in base.archs)
        is_factory = base.factory is not None or self.factory is not None
        return self._replace(
            params={**base.params, **self.params},
            types={**base.types, **self.types},
            hints={**base.hints, **self.hints},
            factory={**(base.factory or {}), **(self.factory or {})} if is_factory else None,
            archs=archs,
            together={
                **{n: a for n, a in base.together.items() if n not in self.params},
                **self.together,
            },
            candidate=base.candidate or self.candidate,
            recorded=base.recorded,
        )

    def spread(self) -> list["Row"]:
        """A row for each call under `together`."""
        axes = self.together
        if len({len(axis.values) for axis in axes.values()}) > 1:
            raise (self.place / "together").error("its lists must all have the same length")
        calls = zip(*([Axis((v,), a.place) for v in a.values] for a in axes.values()), strict=True)
        params = ({**self.params, **dict(zip(axes, call, strict=True))} for call in calls)
        return [self._replace(params=given, together={}) for given in params] or [self]


class Table(NamedTuple):
    """A `[kernel.NAME]`. Its settings, such as `runtime`, hold for all tables of that kernel."""

    key: KernelId | str  # the full name, or a short one
    base: Row
    config: tuple[Row, ...] = ()
    extra: tuple[Row, ...] = ()  # these inherit nothing from `base`
    may_alias: tuple[tuple[str, ...], ...] = ()
    generalize: bool | None = None
    searches: tuple[TimedSearch, ...] = ()
    swept: bool = False
    optimize: bool | None = None

    @property
    def has_own_rows(self) -> bool:
        return bool(self.config or self.base.params or self.base.together) or (
            self.base.factory is not None
        )

    def rows(self) -> list[Row]:
        """The complete rows. A table of settings alone, such as `runtime`, has none."""
        own = self.config or [Row(self.base.place)] * self.has_own_rows
        whole = *(row.over(self.base) for row in own), *self.extra
        return [one for row in whole for one in row.spread()]


_V = TypeVar("_V")


def single(values: Iterable[tuple[str, _V]]) -> dict[str, Axis[_V]]:
    """An axis of one value for each name."""
    return {name: Axis((value,)) for name, value in values}


@lru_cache(maxsize=4096)  # a sweep comes here for each argument of each launch
def without_marks(spec: Spec) -> Spec:
    def change(leaf: SpecLeaf) -> SpecLeaf:
        return leaf.unmarked() if isinstance(leaf, ArraySpec) else leaf

    return map_leaves(spec, change)


def with_arrays(specs: Iterable[Spec], arrays: Iterable[ArraySpec]) -> tuple[Spec, ...]:
    """The call with these in place of its first arrays."""
    others = iter(arrays)

    def replaced(leaf: SpecLeaf) -> SpecLeaf:
        return next(others, leaf) if isinstance(leaf, ArraySpec) else leaf

    return tuple(map_leaves(spec, replaced) for spec in specs)


def as_recorded(specs: Iterable[Spec]) -> tuple[Spec, ...]:
    """The call as a file spells it. A file tells a recorded call by its marks, so one that has
    none gets an empty mark on its first array."""
    specs = tuple(specs)
    done = any(isinstance(leaf, ArraySpec) and leaf.marked() for leaf in leaves(specs))

    def mark(leaf: SpecLeaf) -> SpecLeaf:
        nonlocal done
        if done or not isinstance(leaf, ArraySpec):
            return leaf
        done = True
        return leaf._replace(seen=Seen())

    return tuple(map_leaves(spec, mark) for spec in specs)
