"""From the listed kernels to the variants of each arch, and the batches that compile them."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial

from tilebuild.builder.children.parallel import run_tasks
from tilebuild.builder.config.settings import Settings
from tilebuild.builder.frontend.messages import Batch, KernelInfo
from tilebuild.builder.plan import planner
from tilebuild.builder.plan.budget import Budget
from tilebuild.builder.plan.families import families_of
from tilebuild.builder.plan.limits import Limit, RowSize
from tilebuild.builder.plan.listing import Listed
from tilebuild.builder.plan.outcome import Outcome, outcome_of
from tilebuild.builder.plan.points import Calls, CheckedRow, Wanted
from tilebuild.builder.plan.priority import Planned
from tilebuild.builder.plan.probing import Prober
from tilebuild.bundle.identity import KernelId
from tilebuild.bundle.model import Hints, runtime_names
from tilebuild.cutile.model import Signature, unsupported_arch
from tilebuild.spec.place import Place
from tilebuild.spec.rungs import rung_named

# Starting tileiras costs as much as compiling several small kernels, so those share a run. Large
# ones gain little by it and need to spread over the cores. Neither number may depend on the
# machine, since the grouping shows in the wheel.
_SMALL_A_BATCH, _LARGE_A_BATCH = 8, 2


@dataclass(frozen=True)
class KernelPlan:
    listed: Listed
    variants: dict[str, dict[str, Planned]]  # by arch and symbol
    batches: dict[Batch, list[str]]  # and the archs that each is compiled for
    generalized: Outcome | None
    rows: Sequence[RowSize]

    @property
    def name(self) -> KernelId:
        return self.listed.info.name

    @property
    def counted(self) -> int:
        """Its variants that count toward `max-variants`."""
        planned = (variant for found in self.variants.values() for variant in found.values())
        return sum(not rung_named(variant.layout).optional for variant in planned)


def make_plan(
    settings: Settings, kernels: Sequence[Listed], offered: Sequence[str] | None, prober: Prober
) -> list[KernelPlan]:
    _check_archs(settings.archs, offered, settings.archs_place)
    rows = [[CheckedRow(row, kernel) for row in kernel.rows] for kernel in kernels]
    for row in (row.row for kernel in rows for row in kernel):
        _check_archs(row.archs or (), offered, row.place / "archs")
    limit = Limit(settings, [row.size(settings) for kernel in rows for row in kernel])
    limit.check_rows()
    plans: dict[int, KernelPlan] = {}

    def plan(index: int) -> KernelPlan:
        calls, sizes = (
            _calls(settings, rows[index], limit),
            [row.size(settings) for row in rows[index]],
        )
        with prober.reporter.working_on(kernels[index].info.name):
            return _plan_kernel(settings, kernels[index], calls, prober, sizes)

    count, planned = 0, run_tasks(prober.children, range(len(kernels)), plan, prober.jobs)
    with prober.reporter.progress(len(kernels), "kernels planned") as advance, closing(planned):
        for index, plans[index] in planned:
            limit.check(count := count + plans[index].counted)
            advance(1)
    for checked in rows:
        used = {name for row in checked for name in row.types}
        for name, axis in (pair for row in checked for pair in row.row.types.items()):
            if name not in used:
                raise axis.place.error(f'nothing under `args` uses it; write "{name}[:]", say')
    return [plans[index] for index in sorted(plans)]


def _check_archs(archs: Iterable[str], offered: Sequence[str] | None, place: Place) -> None:
    for arch in archs:
        if offered is not None and arch not in offered:
            raise place.error(unsupported_arch(arch, offered))


def _calls(settings: Settings, rows: list[CheckedRow], limit: Limit) -> Calls:
    calls: dict[Wanted, set[str]] = {}
    for row in rows:
        archs = row.archs(settings)
        for point in row.points() if archs else ():
            calls.setdefault(Wanted(point, row.layouts, row.row.candidate), set()).update(archs)
        limit.check_calls(row.size(settings), len(calls))
    return calls


def _plan_kernel(
    settings: Settings, kernel: Listed, calls: Calls, prober: Prober, rows: Sequence[RowSize]
) -> KernelPlan:
    info, answers = kernel.info, _ask(kernel, calls, prober)
    planned = planner.plan(info, calls, answers, settings.optional_rungs)
    variants = {arch: planned[arch] for arch in settings.archs if arch in planned}
    batches: dict[Batch, list[str]] = {}
    for arch, found in variants.items():
        for batch in _batches(info, found.values()):
            batches.setdefault(batch, []).append(arch)
    outcome = outcome_of(info, answers.families) if answers.families else None
    return KernelPlan(kernel, variants, batches, outcome, rows)


def _ask(kernel: Listed, calls: Calls, prober: Prober) -> planner.Answers:
    def needs_probe(call: Wanted) -> bool:
        # Code that is not plain may ask about the GPU while it is lowered, and the plan must know.
        point = call.point
        return (
            call.layouts is None or bool(point.runtime) or point.recorded or not kernel.info.plain
        )

    lift, budget = partial(prober.lift, kernel), Budget(kernel.swept, kernel.siblings)
    families = families_of(kernel.info, [*calls], lift, budget) if kernel.generalize else None
    asked = calls if families is None else [family.calls[0] for family in families]
    probes = prober.probe(kernel, (call.point for call in asked if needs_probe(call)))
    return planner.Answers({point: probe.use for point, probe in probes.items()}, families, budget)


def _batches(info: KernelInfo, variants: Iterable[Planned]) -> Iterator[Batch]:
    """Each arch is grouped alone, so that the choice of archs does not disturb the cache."""
    alike: dict[tuple[Hints, frozenset[str], frozenset[str]], list[Signature]] = {}
    for variant in variants:
        if variant.candidate:  # alone, so that its failure takes no other variant with it
            yield info.batch(variant.hints, variant.point.runtime, variant.signature)
            continue
        passed = runtime_names(info.parameters, variant.signature.params)
        alike.setdefault((variant.hints, variant.point.runtime, passed), []).append(
            variant.signature
        )
    size = _LARGE_A_BATCH if info.multiplies_matrices else _SMALL_A_BATCH
    for (hints, runtime, _), signatures in alike.items():
        for start in range(0, len(signatures), size):
            yield info.batch(hints, runtime, *signatures[start : start + size])
