"""Checks a row against its kernel's parameters, and expands its axes."""

from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass, field
from functools import partial
from itertools import product
from typing import NamedTuple

from tilebuild.builder.config.settings import Settings
from tilebuild.builder.plan.limits import RowSize
from tilebuild.builder.plan.listing import Listed
from tilebuild.bundle.constants import Constant
from tilebuild.bundle.dtypes import ARRAY_DTYPES, SCALAR_DTYPES
from tilebuild.bundle.expressions import Lifting
from tilebuild.bundle.hints import HintValue
from tilebuild.bundle.model import Annotation, Group, Scalar, leaves
from tilebuild.spec.model import ArraySpec, Axis, Row, Spec
from tilebuild.spec.parser import names
from tilebuild.spec.place import Place
from tilebuild.spec.rungs import LADDER, SEEN, arrays_in, required, rungs_for
from tilebuild.spec.toml import toml_key


@dataclass(frozen=True)
class Point:
    """One value from each axis of a row."""

    specs: tuple[Spec, ...]  # the kernel's parameters in order, and then any closure's numbers
    hints: tuple[tuple[str, HintValue], ...]  # those that tile.toml sets
    runtime: frozenset[str]
    recorded: bool = False  # a program made this call, and the marks say what held for it
    lifting: Lifting | None = None  # of the constants that `generalize` made scalars
    factory: str | None = field(default=None, compare=False)  # its arguments, for a message


class Wanted(NamedTuple):
    """A point, and how its row wants it built."""

    point: Point
    layouts: tuple[str, ...] | None  # None for the default ladder
    candidate: bool

    @property
    def best_rung(self) -> str:
        if self.point.recorded:
            return SEEN
        return rungs_for(self.point.specs, self.layouts or LADDER)[0]


Calls = Mapping[Wanted, Set[str]]  # each with its archs


class CheckedRow:
    def __init__(self, row: Row, kernel: Listed) -> None:
        self.row, self._kernel = row, kernel
        info = kernel.info
        for name, given in {**row.runtime, **row.params}.items():
            if name not in info.parameters:
                raise given.place.unknown(f"parameter of {info.name},", name, info.parameters)
        for place, group in kernel.may_alias:
            for name in set(group) - set(info.parameters):
                raise place.unknown(f"parameter of {info.name},", name, info.parameters)

        self._params = dict(row.params)
        for name, axis in row.runtime.items():
            if not info.parameters[name].constant:
                raise axis.place.error("is not a ct.Constant; give its type under `args`")
            self._params[name] = Axis(tuple(map(Scalar, axis.values)), axis.place)
        for name, dtype in info.scalars.items():
            if not info.parameters[name].constant:
                self._params.setdefault(name, Axis((Scalar(dtype),), row.place))
        if missing := [name for name in info.parameters if name not in self._params]:
            raise row.place.error(_missing(missing, info.parameters))

        specs = list(leaves(value for axis in self._params.values() for value in axis.values))
        used = {spec.dtype for spec in specs if isinstance(spec, Scalar | ArraySpec)}
        self.types = {name: axis for name, axis in row.types.items() if name in used}
        self.layouts = row.layouts or kernel.layouts  # None for the default ladder

    def archs(self, settings: Settings) -> list[str]:
        built = settings.archs_for(self._kernel.info.name)
        return [arch for arch in built if self.row.archs is None or arch in self.row.archs]

    def axes(self) -> dict[str, int]:
        """Each axis's length, by a name for messages."""
        sections = self.types, self._params, self.row.hints
        return {name: len(axis.values) for axes in sections for name, axis in axes.items()}

    def size(self, settings: Settings) -> RowSize:
        rungs = max(len(required(self.layouts or LADDER)), 1)
        archs = len(self.archs(settings))
        return RowSize(self.row.place, self.axes(), rungs, archs, self._kernel.generalize)

    def points(self) -> Iterator[Point]:
        closure = tuple(self._kernel.info.closure.values()) * self._kernel.generalize
        parameters, runtime = self._kernel.info.parameters, frozenset(self.row.runtime)
        hints = [[(name, v) for v in axis.values] for name, axis in sorted(self.row.hints.items())]
        for dtypes in product(*(axis.values for axis in self.types.values())):
            types = dict(zip(self.types, dtypes, strict=True))
            axes = [
                [self._fit(value, name, axis.place, types) for value in axis.values]
                for name, axis in self._params.items()
            ]
            for values in product(*axes):
                given = dict(zip(self._params, values, strict=True))
                specs = tuple(given[name] for name in parameters)
                self._check_aliases(specs)
                recorded = any(self.row.recorded or array.marked() for array in arrays_in(specs))
                for chosen in product(*hints):
                    factory = self._kernel.info.name.arguments
                    yield Point(specs + closure, chosen, runtime, recorded, factory=factory)

    def _fit(self, value: Spec, name: str, place: Place, types: Mapping[str, str]) -> Spec:
        """The value with real dtypes, and with what the parameter's annotation adds."""
        note = Annotation() if name in self.row.runtime else self._kernel.info.parameters[name]
        groups = tuple(i for i, (_, group) in enumerate(self._kernel.may_alias) if name in group)
        dtype = partial(names.dtype, place=place, also=list(self.row.types))

        def fit(spec: Spec, note: Annotation) -> Spec:
            if isinstance(spec, Group):
                items = (fit(item, note.item(index)) for index, item in enumerate(spec.items))
                return spec._replace(items=tuple(items))
            if isinstance(spec, Constant):
                return spec
            if note.constant:
                raise place.error(
                    "is a ct.Constant, so give its values under `constants`; to build it as a "
                    f'run-time scalar, write runtime = {{ {toml_key(name)} = "int32" }}'
                )
            written = types.get(spec.dtype, spec.dtype)
            if isinstance(spec, Scalar):
                return Scalar(dtype(written, valid=SCALAR_DTYPES))
            spec = spec._replace(dtype=dtype(written, valid=ARRAY_DTYPES), alias_groups=groups)
            return _with_annotation(spec, note, place)

        return fit(value, note)

    def _check_aliases(self, specs: tuple[Spec, ...]) -> None:
        for number, (place, group) in enumerate(self._kernel.may_alias):
            arrays = [array for array in arrays_in(specs) if number in array.alias_groups]
            if len(arrays) < 2 and not self.row.recorded:
                raise place.error(f"{list(group)} must cover at least two arrays")


def _with_annotation(spec: ArraySpec, note: Annotation, place: Place) -> ArraySpec:
    rank, strides = len(spec.shape), list(spec.strides)
    for axis in (*note.static_shape, *note.static_strides):
        if not -rank <= axis < rank:
            raise place.error(f"its annotation makes axis {axis} static, and the rank is {rank}")
    for axis in note.static_shape:
        if spec.shape[axis].value is None:
            raise place.error(f"axis {axis} has a static extent, so write a number in place of :")
    for axis in note.static_strides:
        if strides[axis] is None and axis % rank != spec.contiguous:
            raise place.error(f"axis {axis} has a static stride, so give it, as in ::64")
        strides[axis] = 1 if strides[axis] is None else strides[axis]
    return spec._replace(strides=tuple(strides), wide=spec.wide or note.wide)


def _missing(missing: list[str], parameters: Mapping[str, Annotation]) -> str:
    cures = []
    for section, example in (("args", '"float32[:]"'), ("constants", "[64, 128]")):
        here = [name for name in missing if parameters[name].constant == (section == "constants")]
        if here:
            cures.append(f"{section} = {{ {', '.join(f'{name} = {example}' for name in here)} }}")
    return f"missing parameters: {', '.join(missing)}. Add them as in {' and '.join(cures)}"
