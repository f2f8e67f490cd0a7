"""From the listed kernels to the variants of each arch, and the batches that compile them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from tilebuild.builder.config.settings import Settings
from tilebuild.builder.frontend.messages import Batch, KernelInfo
from tilebuild.builder.plan.general import Outcome, generalized
from tilebuild.builder.plan.limits import Limit
from tilebuild.builder.plan.listing import Listed
from tilebuild.builder.plan.points import CheckedRow, Point, Wanted
from tilebuild.builder.plan.probing import Prober
from tilebuild.builder.plan.roles import roles_of
from tilebuild.bundle.constants import Constant
from tilebuild.bundle.hints import hints_for
from tilebuild.bundle.identity import KernelId
from tilebuild.bundle.model import Array, Hints, Param, leaves, strength
from tilebuild.bundle.symbols import symbol_of
from tilebuild.cutile.model import Signature, Use, unsupported_arch
from tilebuild.spec import rungs as ladder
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
    candidate: bool  # it is left out if it does not compile
    required: bool  # it counts toward `max-variants`


@dataclass(frozen=True)
class KernelPlan:
    listed: Listed
    variants: dict[str, dict[str, Planned]]  # by arch and symbol
    batches: dict[Batch, list[str]]  # and the archs that each is compiled for
    generalized: Outcome | None

    @property
    def name(self) -> KernelId:
        return self.listed.info.name

    @property
    def counted(self) -> int:
        """Its variants that count toward `max-variants`."""
        return sum(v.required for found in self.variants.values() for v in found.values())


def make_plan(
    settings: Settings, kernels: Sequence[Listed], offered: Sequence[str], prober: Prober
) -> list[KernelPlan]:
    _check_archs(settings.archs, offered, settings.archs_place)
    rows = [[CheckedRow(row, kernel) for row in kernel.rows] for kernel in kernels]
    for row in (row.row for kernel in rows for row in kernel):
        _check_archs(row.archs or (), offered, row.place / "archs")
    limit = Limit(settings, [row for kernel in rows for row in kernel])
    limit.check_rows()
    plans, count = [], 0
    for kernel, checked in zip(kernels, rows, strict=True):
        points = _points(settings, checked, limit)
        plans.append(_plan_kernel(settings, kernel, points, prober))
        count += plans[-1].counted
        limit.check(count)
    for checked in rows:
        used = {name for row in checked for name in row.types}
        for name, axis in (pair for row in checked for pair in row.row.types.items()):
            if name not in used:
                raise axis.place.error(f'nothing under `args` uses it; write "{name}[:]", say')
    return plans


def _check_archs(archs: Iterable[str], offered: Sequence[str], place: Place) -> None:
    for arch in archs:
        if arch not in offered:
            raise place.error(unsupported_arch(arch, offered))


def _points(settings: Settings, rows: list[CheckedRow], limit: Limit) -> dict[Wanted, set[str]]:
    """With the archs of each."""
    points: dict[Wanted, set[str]] = {}
    for row in rows:
        archs = row.archs(settings)
        for point in row.points() if archs else ():
            points.setdefault(Wanted(point, row.layouts, row.row.candidate), set()).update(archs)
        limit.check_calls(row, len(points))
    return points


def _plan_kernel(
    settings: Settings, kernel: Listed, points: dict[Wanted, set[str]], prober: Prober
) -> KernelPlan:
    info, outcome = kernel.info, None
    if kernel.generalize and points:
        points, outcome = generalized(kernel, points, prober)
    unknown = (p for p, listed, _ in points if listed is None or p.runtime or p.is_recorded())
    # Code that is not plain may ask about the GPU while it is lowered, and the plan must know.
    probes = prober.probe(kernel, unknown if info.plain else (p for p, *_ in points))
    orders: dict[Point, int] = {}
    by_arch: dict[str, dict[str, Planned]] = {a: {} for a in settings.archs}
    for (point, listed, candidate), archs in points.items():
        probe, order = probes.get(point.unhinted()), orders.setdefault(point, len(orders))
        rungs = list(_rungs(settings, point, listed, probe.use if probe else None, order))
        made: dict[Hints, list[Planned]] = {}
        for arch in archs:
            hints = hints_for(arch, {**info.hints, **dict(point.hints)})
            if hints not in made:
                made[hints] = [_with_hints(info, rung, hints) for rung in rungs]
            for variant in made[hints]:
                other = by_arch[arch].get(variant.signature.symbol) or replace(
                    variant, candidate=candidate
                )
                best = variant if variant.preference[0] < other.preference[0] else other
                if best.candidate != (candidate and other.candidate):
                    best = replace(best, candidate=candidate and other.candidate)
                by_arch[arch][variant.signature.symbol] = best

    variants = {arch: _listed_first(found) for arch, found in by_arch.items() if found}
    batches: dict[Batch, list[str]] = {}
    for arch, planned in variants.items():
        for batch in _batches(info, planned.values()):
            batches.setdefault(batch, []).append(arch)
    return KernelPlan(kernel, variants, batches, outcome)


def _rungs(
    settings: Settings, point: Point, listed: Sequence[str] | None, use: Use | None, order: int
) -> Iterator[Planned]:
    """The point on each of its rungs, as yet without hints or a symbol."""
    specs, default = point.specs, ladder.DEFAULT_LADDER
    by_use = roles_of(specs, use)
    roles, names = (None, listed) if listed is not None else (by_use, default)
    names = names if settings.optional_rungs or listed else ladder.required(names)
    fixed = sum(isinstance(spec, Constant) for spec in leaves(specs))
    for array in ladder.arrays_in(specs):
        fixed += sum(x is not None for x in (*(dim.value for dim in array.shape), *array.strides))
    for name in [ladder.SEEN] * point.is_recorded() + ladder.rungs_for(specs, names, roles):
        params = ladder.on_rung(specs, name, roles)
        # With `runtime` it is not the JIT's code, so it is padded like the rest.
        exact = name == ladder.SEEN and not point.runtime and bool(use and use.undetermined)
        preference = (
            ladder.position(specs, name, by_use),
            -fixed,
            -strength(params),
            not exact,
            order,
        )
        counts = not ladder.rung_named(name).optional
        yield Planned(
            Signature("", params, exact), (), name, preference, order, point, False, counts
        )


def _with_hints(info: KernelInfo, variant: Planned, hints: Hints) -> Planned:
    _, params, exact = variant.signature
    signature = Signature(symbol_of(info.name, params, hints, exact), params, exact)
    return replace(variant, signature=signature, hints=hints)


def _listed_first(variants: dict[str, Planned]) -> dict[str, Planned]:
    """A transposed rung goes behind the rungs of a row that lists those very axes."""
    turned = [v for v in variants.values() if ladder.rung_named(v.layout).turned is not None]
    if not turned:
        return variants
    points = {v.point for v in variants.values() if ladder.rung_named(v.layout).turned is None}
    listed = {_axes(ladder.on_rung(point.specs, "contiguous")) for point in points}
    yielding = (v for v in turned if _axes(v.signature.params) in listed)
    return variants | {
        v.signature.symbol: replace(v, preference=(ladder.YIELDED, *v.preference[1:]))
        for v in yielding
    }


def _axes(params: Iterable[Param]) -> tuple[object, ...]:
    """The parameters with no assumption but fixed values. A side array may have none."""
    return tuple(
        (leaf.dtype, *(dim.value for dim in leaf.shape), _turn(leaf))
        if isinstance(leaf, Array)
        else leaf
        for leaf in leaves(params)
    )


def _turn(array: Array) -> int:
    """How far from the last axis the contiguous one is."""
    return next((i for i, dim in enumerate(reversed(array.strides)) if dim.value == 1), 0)


def _batches(info: KernelInfo, variants: Iterable[Planned]) -> Iterator[Batch]:
    """Each arch is grouped alone, so that the choice of archs does not disturb the cache."""
    alike: dict[tuple[Hints, frozenset[str]], list[Signature]] = {}
    for variant in variants:
        if variant.candidate:  # alone, so that its failure takes no other variant with it
            yield info.batch(variant.hints, variant.point.runtime, variant.signature)
            continue
        alike.setdefault((variant.hints, variant.point.runtime), []).append(variant.signature)
    size = _LARGE_A_BATCH if info.multiplies_matrices else _SMALL_A_BATCH
    for (hints, runtime), signatures in alike.items():
        for start in range(0, len(signatures), size):
            yield info.batch(hints, runtime, *signatures[start : start + size])
