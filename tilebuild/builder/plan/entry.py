"""From the listed kernels to the variants of each arch."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass

from tilebuild.builder.children.parallel import run_tasks
from tilebuild.builder.config.settings import Settings
from tilebuild.builder.plan import planner
from tilebuild.builder.plan.limits import Limit, RowSize
from tilebuild.builder.plan.listing import Listed, planned_together
from tilebuild.builder.plan.outcome import Generalized, outcome_of
from tilebuild.builder.plan.points import Calls, CheckedRow, Wanted
from tilebuild.builder.plan.priority import Planned
from tilebuild.builder.plan.probing import Prober
from tilebuild.builder.plan.searches import without_losers
from tilebuild.bundle.identity import KernelId
from tilebuild.bundle.model import Figures
from tilebuild.cutile.model import unsupported_arch
from tilebuild.spec.place import Place
from tilebuild.spec.rungs import rung_named


@dataclass(frozen=True)
class Part:
    """What one import of the kernels showed."""

    members: Sequence[Listed]  # the kernels that the variants are for
    calls: Calls
    card: Figures = ()


@dataclass(frozen=True)
class KernelPlan:
    listed: Listed
    variants: Mapping[str, Mapping[str, Planned]]  # by arch and symbol
    parts: Sequence[Part]
    generalized: Generalized | None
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
    settings: Settings, listed: Sequence[Listed], offered: Sequence[str] | None, prober: Prober
) -> list[KernelPlan]:
    _check_archs(settings.archs, offered, settings.archs_place)
    kernels = planned_together(listed)
    rows = [[CheckedRow(row, m) for m in members for row in m.rows] for _, members in kernels]
    for row in (row.row for kernel in rows for row in kernel):
        _check_archs(row.archs or (), offered, row.place / "archs")
    sizes = [[row.size(settings) for row in kernel] for kernel in rows]
    limit = Limit(settings, [size for kernel in sizes for size in kernel])
    limit.check_rows()
    plans: dict[int, KernelPlan] = {}

    def plan(index: int) -> KernelPlan:
        kernel, members = kernels[index]
        calls = without_losers(kernel, _calls(settings, rows[index], limit))
        with prober.reporter.working_on(kernel.info.name.definition):
            answers = prober.answers(kernel, [*calls])
        rules = kernel.generalize, kernel.swept, settings.optional_rungs
        planned = planner.plan(kernel.info, calls, answers, *rules)
        variants = {arch: planned[arch] for arch in settings.archs if arch in planned}
        outcome = outcome_of(kernel.info, answers.ways) if kernel.generalize and calls else None
        return KernelPlan(kernel, variants, [Part(members, calls)], outcome, sizes[index])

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
