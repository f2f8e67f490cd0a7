"""From the listed kernels to the variants of each arch, and the batches that compile them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from math import prod

from tilebuild.builder.config.settings import Settings
from tilebuild.builder.frontend.messages import Batch, KernelInfo, Signature
from tilebuild.builder.plan.listing import Listed
from tilebuild.builder.plan.points import CheckedRow, Point
from tilebuild.bundle.constants import Constant
from tilebuild.bundle.hints import hints_for
from tilebuild.bundle.identity import KernelId
from tilebuild.bundle.model import Hints, Param, leaves
from tilebuild.bundle.symbols import symbol_of
from tilebuild.cutile.target import unsupported_arch
from tilebuild.spec import rungs as ladder
from tilebuild.spec.model import ArraySpec
from tilebuild.spec.place import Place

# Starting tileiras costs as much as compiling several small kernels, so those share a run. Large
# ones gain little by it and need to spread over the cores. Neither number may depend on the
# machine, since the grouping shows in the wheel.
_SMALL_A_BATCH, _LARGE_A_BATCH = 8, 2


@dataclass(frozen=True, slots=True)
class Planned:
    signature: Signature
    hints: Hints
    layout: str
    preference: tuple[int, ...]  # dispatch takes the least
    order: int
    point: Point


@dataclass(frozen=True)
class KernelPlan:
    listed: Listed
    variants: dict[str, dict[str, Planned]]  # by arch and symbol
    batches: dict[Batch, list[str]]  # and the archs that each is compiled for

    @property
    def name(self) -> KernelId:
        return self.listed.info.name


def make_plan(
    settings: Settings, kernels: Sequence[Listed], offered: Sequence[str]
) -> list[KernelPlan]:
    _check_archs(settings.archs, offered, settings.archs_place)
    rows = [[CheckedRow(row, kernel) for row in kernel.rows] for kernel in kernels]
    for row in (row.row for kernel in rows for row in kernel):
        _check_archs(row.archs or (), offered, row.place / "archs")
    _check_size(settings, [row for kernel in rows for row in kernel])
    plans = [_plan_kernel(settings, *pair) for pair in zip(kernels, rows, strict=True)]
    for checked in rows:
        used = {name for row in checked for name in row.types}
        for name, axis in (pair for row in checked for pair in row.row.types.items()):
            if name not in used:
                raise axis.place.error(f'nothing under `args` uses it; write "{name}[:]", say')
    if not any(plan.variants for plan in plans):
        wanted = {arch for kernel in kernels for row in kernel.rows for arch in row.archs or ()}
        raise settings.archs_place.error(
            f"{', '.join(settings.archs)} leaves nothing to build, since every row is for other "
            f"archs; choose from: {', '.join(a for a in offered if a in wanted)}"
        )
    return plans


def _check_archs(archs: Iterable[str], offered: Sequence[str], place: Place) -> None:
    for arch in archs:
        if arch not in offered:
            raise place.error(unsupported_arch(arch, offered))


def _archs(settings: Settings, row: CheckedRow) -> list[str]:
    return [arch for arch in settings.archs if row.row.archs is None or arch in row.row.archs]


def _check_size(settings: Settings, rows: list[CheckedRow]) -> None:
    def axes(row: CheckedRow) -> list[tuple[str, int]]:
        return [
            *row.axes().items(),
            ("layouts", max(len(ladder.required(row.layouts)), 1)),
            ("archs", len(_archs(settings, row))),
        ]

    def size(row: CheckedRow) -> int:
        return prod(length for _, length in axes(row))

    if (total := sum(map(size, rows))) > settings.max_variants:
        largest = max(rows, key=size)
        factors = " x ".join(f"{name} ({n})" for name, n in axes(largest) if n > 1)
        raise largest.row.place.error(
            f"the plan has up to {total:,} variants, and `max-variants` is "
            f"{settings.max_variants:,}. This row has {size(largest):,}: {factors}. Shorten an "
            "axis, keep correlated values in config rows, use `runtime`, or raise `max-variants`."
        )


def _plan_kernel(settings: Settings, kernel: Listed, rows: list[CheckedRow]) -> KernelPlan:
    info = kernel.info
    orders: dict[Point, int] = {}
    by_arch: dict[str, dict[str, Planned]] = {a: {} for a in settings.archs}
    for row in rows:
        archs = _archs(settings, row)
        for point in row.points() if archs else ():
            order = orders.setdefault(point, len(orders))
            rungs = list(_rungs(point, row.layouts, order))
            made: dict[Hints, list[Planned]] = {}
            for arch in archs:
                hints = hints_for(arch, {**info.hints, **dict(point.hints)})
                if hints not in made:
                    made[hints] = [
                        Planned(
                            Signature(symbol_of(info.name, params, hints), params),
                            hints,
                            rung,
                            preference,
                            order,
                            point,
                        )
                        for rung, params, preference in rungs
                    ]
                for variant in made[hints]:
                    other = by_arch[arch].setdefault(variant.signature.symbol, variant)
                    if variant.preference[0] < other.preference[0]:
                        by_arch[arch][variant.signature.symbol] = variant

    variants = {arch: _listed_first(found) for arch, found in by_arch.items() if found}
    batches: dict[Batch, list[str]] = {}
    for arch, planned in variants.items():
        for batch in _batches(info, planned.values()):
            batches.setdefault(batch, []).append(arch)
    return KernelPlan(kernel, variants, batches)


def _listed_first(variants: dict[str, Planned]) -> dict[str, Planned]:
    """Leaves out each optional rung that would take the calls of a row with the same axes."""
    optional = {symbol for symbol, v in variants.items() if ladder.rung_named(v.layout).optional}
    if not optional:
        return variants
    points = {v.point for symbol, v in variants.items() if symbol not in optional}
    listed = {ladder.on_rung(point.specs, "mixed") for point in points}
    return {
        symbol: variant
        for symbol, variant in variants.items()
        if symbol not in optional or variant.signature.params not in listed
    }


def _rungs(
    point: Point, rungs: Sequence[str], order: int
) -> Iterator[tuple[str, tuple[Param, ...], tuple[int, ...]]]:
    fixed = 0
    for spec in leaves(point.specs):
        fixed += isinstance(spec, Constant)
        if isinstance(spec, ArraySpec):
            fixed += sum(x is not None for x in (*(dim.value for dim in spec.shape), *spec.strides))
    for rung in ladder.rungs_for(point.specs, rungs):
        params = ladder.on_rung(point.specs, rung)
        yield (
            rung,
            params,
            (ladder.position(point.specs, rung), -fixed, -ladder.strength(params), order),
        )


def _batches(info: KernelInfo, variants: Iterable[Planned]) -> Iterator[Batch]:
    """Each arch is grouped alone, so that the choice of archs does not disturb the cache."""
    alike: dict[tuple[Hints, frozenset[str]], list[Signature]] = {}
    for variant in variants:
        alike.setdefault((variant.hints, variant.point.runtime), []).append(variant.signature)
    size = _LARGE_A_BATCH if info.multiplies_matrices else _SMALL_A_BATCH
    for (hints, runtime), signatures in alike.items():
        for start in range(0, len(signatures), size):
            yield Batch(info.recipe, hints, runtime, tuple(signatures[start : start + size]))
