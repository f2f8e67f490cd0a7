"""From the listed kernels to the variants of each arch, and the modules that compile them."""

import hashlib
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from math import prod

from tilebuild.builder.config import Config
from tilebuild.builder.frontend.messages import KernelInfo, Module, Signature
from tilebuild.builder.gather import Listed
from tilebuild.builder.rows import CheckedRow, Point
from tilebuild.bundle import layouts
from tilebuild.bundle.constants import Constant
from tilebuild.bundle.hints import hints_for
from tilebuild.bundle.model import Hints, Param, leaves, short_name

# Starting tileiras costs as much as compiling several small kernels, so those share a run. Large
# ones gain little by it and need to spread over the cores. Neither number may depend on the
# machine, since the grouping shows in the wheel.
_SMALL_A_MODULE, _LARGE_A_MODULE = 8, 2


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
    modules: dict[Module, list[str]]  # and the archs that each is compiled for

    @property
    def name(self) -> str:
        return str(self.listed.info.ref)


def make_plan(
    config: Config, kernels: Sequence[Listed], offered: Sequence[str]
) -> list[KernelPlan]:
    for arch in config.archs:
        if arch not in offered:
            raise config.archs_place.unknown("arch for this tileiras,", arch, offered)
    rows = [[CheckedRow(row, kernel) for row in kernel.rows] for kernel in kernels]
    for row in (row.row for kernel in rows for row in kernel):
        for arch in set(row.archs or ()) - set(offered):
            raise (row.place / "archs").unknown("arch for this tileiras,", arch, offered)
    _check_size(config, [row for kernel in rows for row in kernel])
    plans = [_plan_kernel(config, *pair) for pair in zip(kernels, rows, strict=True)]
    for checked in rows:
        used = {name for row in checked for name in row.types}
        for name, axis in (pair for row in checked for pair in row.row.types.items()):
            if name not in used:
                raise axis.place.error(f'nothing under `args` uses it; write "{name}[:]", say')
    if not any(plan.variants for plan in plans):
        wanted = {arch for kernel in kernels for row in kernel.rows for arch in row.archs or ()}
        raise config.archs_place.error(
            f"{', '.join(config.archs)} leaves nothing to build, since every row is for other "
            f"archs; choose from: {', '.join(a for a in offered if a in wanted)}"
        )
    return plans


def _archs(config: Config, row: CheckedRow) -> list[str]:
    return [arch for arch in config.archs if row.row.archs is None or arch in row.row.archs]


def _check_size(config: Config, rows: list[CheckedRow]) -> None:
    def axes(row: CheckedRow) -> list[tuple[str, int]]:
        # A limit that was set for the eight other rungs must keep passing.
        counted = [rung for rung in row.layouts if rung not in layouts.TRANSPOSED]
        return [
            *row.axes().items(),
            ("layouts", max(len(counted), 1)),
            ("archs", len(_archs(config, row))),
        ]

    def size(row: CheckedRow) -> int:
        return prod(length for _, length in axes(row))

    if (total := sum(map(size, rows))) > config.max_variants:
        largest = max(rows, key=size)
        factors = " x ".join(f"{name} ({n})" for name, n in axes(largest) if n > 1)
        raise largest.row.place.error(
            f"the plan has up to {total:,} variants, and `max-variants` is "
            f"{config.max_variants:,}. This row has {size(largest):,}: {factors}. Shorten an axis, "
            "keep correlated values in config rows, use `runtime`, or raise `max-variants`."
        )


def _plan_kernel(config: Config, kernel: Listed, rows: list[CheckedRow]) -> KernelPlan:
    info = kernel.info
    orders: dict[Point, int] = {}
    by_arch: dict[str, dict[str, Planned]] = {a: {} for a in config.archs}
    for row in rows:
        archs = _archs(config, row)
        for point in row.points() if archs else ():
            order = orders.setdefault(point, len(orders))
            rungs = list(_rungs(point, row.layouts, order))
            made: dict[Hints, list[Planned]] = {}
            for arch in archs:
                hints = hints_for(arch, {**info.hints, **dict(point.hints)})
                if hints not in made:
                    made[hints] = [
                        Planned(_signature(info, params, hints), hints, rung, rank, order, point)
                        for rung, params, rank in rungs
                    ]
                for variant in made[hints]:
                    other = by_arch[arch].setdefault(variant.signature.symbol, variant)
                    if variant.preference[0] < other.preference[0]:
                        by_arch[arch][variant.signature.symbol] = variant

    variants = {arch: _listed_first(found) for arch, found in by_arch.items() if found}
    modules: dict[Module, list[str]] = {}
    for arch, planned in variants.items():
        for module in _modules(info, planned.values()):
            modules.setdefault(module, []).append(arch)
    return KernelPlan(kernel, variants, modules)


def _listed_first(variants: dict[str, Planned]) -> dict[str, Planned]:
    """Less the transposed rungs that would take the calls of a row that lists those very axes."""
    turned = {symbol for symbol, v in variants.items() if v.layout in layouts.TRANSPOSED}
    if not turned:
        return variants
    points = {v.point for symbol, v in variants.items() if symbol not in turned}
    listed = {layouts.on_rung(point.specs, "mixed") for point in points}
    return {
        symbol: variant
        for symbol, variant in variants.items()
        if symbol not in turned or variant.signature.params not in listed
    }


def _rungs(
    point: Point, rungs: Sequence[str], order: int
) -> Iterator[tuple[str, tuple[Param, ...], tuple[int, ...]]]:
    fixed = 0
    for spec in leaves(point.specs):
        fixed += isinstance(spec, Constant)
        if isinstance(spec, layouts.ArraySpec):
            fixed += sum(x is not None for x in (*(dim.value for dim in spec.shape), *spec.strides))
    for rung in layouts.rungs_for(point.specs, rungs):
        params = layouts.on_rung(point.specs, rung)
        yield (
            rung,
            params,
            (layouts.position(point.specs, rung), -fixed, -layouts.strength(params), order),
        )


def _signature(info: KernelInfo, params: tuple[Param, ...], hints: Hints) -> Signature:
    """Profilers show the symbol, so it starts with the kernel's name."""
    digest = hashlib.sha256(repr((str(info.ref), params, hints)).encode()).hexdigest()
    return Signature(f"{file_stem(info.ref.name)}_{digest[:16]}", params)


def file_stem(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_]", "_", short_name(name))[:80]


def _modules(info: KernelInfo, variants: Iterable[Planned]) -> Iterator[Module]:
    """Each arch is grouped alone, so that the choice of archs does not disturb the cache."""
    alike: dict[tuple[Hints, frozenset[str]], list[Signature]] = {}
    for variant in variants:
        alike.setdefault((variant.hints, variant.point.runtime), []).append(variant.signature)
    size = _LARGE_A_MODULE if info.multiplies_matrices else _SMALL_A_MODULE
    for (hints, runtime), signatures in alike.items():
        for start in range(0, len(signatures), size):
            yield Module(info.ref, hints, runtime, tuple(signatures[start : start + size]))
