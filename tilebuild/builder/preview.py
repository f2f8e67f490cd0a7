"""A dry run of a build: the front end runs, and the compiler only on a sample."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import TypeVar

from tilebuild.builder.cache import Cache
from tilebuild.builder.children.parallel import run_tasks
from tilebuild.builder.compile import tasks
from tilebuild.builder.compile.tasks import Task, job_of, lowered_for, refusals, tasks_of
from tilebuild.builder.compile.toolchain import compile_job
from tilebuild.builder.config.settings import Settings
from tilebuild.builder.estimates import Costs, estimated, multipliers
from tilebuild.builder.frontend import inventory
from tilebuild.builder.frontend.inventory import LeftOut
from tilebuild.builder.improving import spills, winners
from tilebuild.builder.plan.outcome import Generalized
from tilebuild.builder.project import Project, open_project
from tilebuild.builder.reporter import Reporter
from tilebuild.bundle.closures import put_in
from tilebuild.bundle.exclusion import excluded_everywhere
from tilebuild.bundle.identity import KernelId
from tilebuild.bundle.model import Change, arch_number
from tilebuild.cutile.model import Rejected

T = TypeVar("T")


@dataclass
class VariantCounts:
    kinds: Counter[str] = field(default_factory=Counter)
    cached: int = 0


@dataclass
class Preview:
    # By name and arch. The kernels of a factory may share variants, which `lines` counts once.
    kernels: dict[tuple[KernelId, str], VariantCounts] = field(default_factory=dict)
    lines: dict[tuple[KernelId, str], VariantCounts] = field(default_factory=dict)  # by definition
    notes: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    generalized: dict[KernelId, Generalized] = field(default_factory=dict)  # by name
    sizes: Counter[str] = field(default_factory=Counter)  # by kind, of those that are cached
    left_out: LeftOut = LeftOut([], [])  # noqa: RUF009 (it is a tuple)
    changes: list[tuple[KernelId, str, Change]] = field(default_factory=list)
    costs: Costs = field(default_factory=dict)
    multipliers: dict[KernelId, dict[str, int]] = field(default_factory=dict)


def preview(
    settings: Settings, directory: Path, jobs: int | None, cache: Cache, reporter: Reporter
) -> Preview:
    found, errors, left_out = Preview(), set[str](), set[str]()
    with open_project(settings, directory, jobs, None, reporter, cache, explains=True) as project:
        known: dict[object, tasks.Outcome] = {}

        def cached(task: Task) -> tasks.Outcome:
            name = task.kernel.name.definition
            try:
                with reporter.working_on(name):
                    lowered = lowered_for(project, task)
            except Rejected:
                for failure in refusals(project, task):
                    own = left_out if failure.may_be_left_out else errors
                    own.add(f"{name}: {failure.message}")
                return tasks.Outcome()
            key = job_of(project, task, lowered).key(project.toolchain)
            return tasks.Outcome(cache.get(key), lowered)

        def each(
            work: Callable[[Task], T], some: list[Task], what: str
        ) -> Iterator[tuple[Task, T]]:
            with reporter.progress(sum(len(t.batch.signatures) for t in some), what) as advance:
                for task, result in run_tasks(project.children, some, work, project.jobs):
                    yield task, result
                    advance(len(task.batch.signatures))

        def from_the_cache(some: list[Task]) -> list[tasks.Outcome]:
            new = [task for task in some if (task.batch, task.arch) not in known]
            known.update(((t.batch, t.arch), x) for t, x in each(cached, new, "variants lowered"))
            return [known[task.batch, task.arch] for task in some]

        def compiled(task: Task) -> tasks.Outcome:
            outcome = known[task.batch, task.arch]
            with suppress(Rejected):
                if outcome.lowered and not outcome.compiled:
                    job = job_of(project, task, outcome.lowered)
                    made = compile_job(project.toolchain, job, settings.timeout, project.children)
                    return tasks.Outcome(made)
            return outcome

        def sampled(some: list[Task]) -> list[tasks.Outcome]:
            done = {id(task): x for task, x in each(compiled, some, "variants sampled")}
            return [done[id(task)] for task in some]

        kernels = spills.optimized(settings, project.kernels, from_the_cache)
        kernels, stale = winners.tuned(project, kernels, from_the_cache)
        pairs = [*zip(all_tasks := tasks_of(kernels), from_the_cache(all_tasks), strict=True)]
        found.costs = estimated([(task, x.lowered) for task, x in pairs if x.lowered], sampled)
    pairs.sort(key=lambda pair: (pair[0].kernel.name, arch_number(pair[0].arch)))
    for task, outcome in pairs:
        _count(found, task, len(outcome.compiled.fatbin) if outcome.compiled else 0)
    for name, own in groupby(pairs, lambda pair: pair[0].kernel.name.definition):
        found.multipliers[name] = multipliers([task for task, _ in own])
    for kernel in project.kernels:
        members = (member.info.name for part in kernel.parts for member in part.members)
        found.generalized |= {name: kernel.generalized for name in members if kernel.generalized}
    found.errors, found.left_out = sorted(errors), _left_out(project)
    found.notes = [*project.notes, *(f"a variant would be left out: {x}" for x in sorted(left_out))]
    found.notes += *winners.stale_notes(project, stale), *_past_limits(settings, found.costs)
    found.notes += (
        f"{name} needs cuda-tile's front end to match live, since it reads an object that "
        "may hide a change. Each variant's first launch then waits for that, and another cuda-tile "
        "may miss. Let it read only numbers, enums, dataclasses, containers and functions."
        for name in dict.fromkeys(
            k.name.definition for k in project.kernels if not k.listed.info.plain
        )
    )
    return found


def _past_limits(settings: Settings, costs: Costs) -> Iterator[str]:
    sizes = Counter[str]()
    for (_, arch), cost in costs.items():
        sizes[arch] += cost.size
    for arch, size in [*sizes.items()]:
        if settings.budget is not None and size > settings.budget:
            sizes[arch] = settings.budget
            yield f"the estimate for {arch} is over `budget`, so expect a build of fewer variants"
    if settings.max_size is not None and sizes.total() > settings.max_size:
        yield "warning: the estimate is over `max-size`, so expect the build to fail"


def _left_out(project: Project) -> LeftOut:
    settings, infos = project.settings, [kernel.listed.info for kernel in project.kernels]
    listed = [*(info.name for info in infos), *(table.key for table in settings.tables)]
    excluded = excluded_everywhere(settings.exclude, project.archs)
    functions = (info.function for info in infos)
    return inventory.left_out(listed, excluded, settings.path.parent, functions=functions)


def _count(found: Preview, task: Task, size: int) -> None:
    kernel, signatures = task.kernel, task.batch.signatures
    members = {m.info.name: m.info for part in kernel.parts for m in part.members}
    for signature in signatures:
        kind = task.planned(signature).kind.value
        if change := task.planned(signature).change:
            found.changes.append((kernel.name.definition, task.arch, change))
        found.sizes[kind] += size // len(signatures)
        served = (
            name
            for name, info in members.items()
            if not kernel.listed.info.closure
            or put_in(signature.params, signature.lifting, [*info.closure.values()])
        )
        line = found.lines.setdefault((kernel.name.definition, task.arch), VariantCounts())
        for counts in (
            line,
            *(found.kernels.setdefault((n, task.arch), VariantCounts()) for n in served),
        ):
            counts.kinds[kind] += 1
            counts.cached += bool(size)
