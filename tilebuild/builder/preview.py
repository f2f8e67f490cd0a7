"""A dry run of a build: the front end runs, and the compiler does not."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from tilebuild.builder.cache import Cache
from tilebuild.builder.children.parallel import run_tasks
from tilebuild.builder.compile.tasks import Task, job_of, lowered_for, refusals, tasks_of
from tilebuild.builder.config.settings import Settings
from tilebuild.builder.frontend import inventory
from tilebuild.builder.frontend.inventory import LeftOut
from tilebuild.builder.plan.outcome import Outcome
from tilebuild.builder.project import Project, open_project
from tilebuild.builder.reporter import Reporter
from tilebuild.bundle.closures import put_in
from tilebuild.bundle.exclusion import excluded_everywhere
from tilebuild.bundle.identity import KernelId
from tilebuild.bundle.model import arch_number
from tilebuild.cutile.model import Rejected


@dataclass
class Counts:
    kinds: Counter[str] = field(default_factory=Counter)
    cached: int = 0


@dataclass
class Preview:
    # By name and arch. The kernels of a factory may share variants, which `lines` counts once.
    kernels: dict[tuple[KernelId, str], Counts] = field(default_factory=dict)
    lines: dict[tuple[KernelId, str], Counts] = field(default_factory=dict)  # by definition
    notes: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    generalized: dict[KernelId, Outcome] = field(default_factory=dict)  # by name
    sizes: Counter[str] = field(default_factory=Counter)  # by kind, of those that are cached
    left_out: LeftOut = LeftOut([], [])  # noqa: RUF009 (it is a tuple)


def preview(
    settings: Settings, directory: Path, jobs: int | None, cache: Cache, reporter: Reporter
) -> Preview:
    found, errors, left_out = Preview(), set[str](), set[str]()
    with open_project(settings, directory, jobs, None, reporter, cache, explains=True) as project:

        def cached_size(task: Task) -> int:
            name = task.kernel.name.definition
            try:
                with reporter.working_on(name):
                    job = job_of(project, task, lowered_for(project, task))
            except Rejected:
                for failure in refusals(project, task):
                    own = left_out if failure.may_be_left_out else errors
                    own.add(f"{name}: {failure.message}")
                return 0
            compiled = cache.get(job.key(project.toolchain))
            return len(compiled.fatbin) if compiled else 0

        tasks = tasks_of(project.kernels)
        total = sum(len(task.batch.signatures) for task in tasks)
        with reporter.progress(total, "variants lowered") as advance:
            sizes = {}
            for task, size in run_tasks(project.children, tasks, cached_size, project.jobs):
                sizes[task.batch, task.arch] = size
                advance(len(task.batch.signatures))
    for task in sorted(tasks, key=lambda task: (task.kernel.name, arch_number(task.arch))):
        _count(found, task, sizes[task.batch, task.arch])
    for kernel in project.kernels:
        members = (member.info.name for part in kernel.parts for member in part.members)
        found.generalized |= {name: kernel.generalized for name in members if kernel.generalized}
    found.errors, found.left_out = sorted(errors), _left_out(project)
    found.notes = [*project.notes, *(f"a variant would be left out: {x}" for x in sorted(left_out))]
    found.notes += (
        f"{name} needs cuda-tile's front end to match live, since it reads an object that "
        "may hide a change. Each variant's first launch then waits for that, and another cuda-tile "
        "may miss. Let it read only numbers, enums, dataclasses, containers and functions."
        for name in dict.fromkeys(
            k.name.definition for k in project.kernels if not k.listed.info.plain
        )
    )
    return found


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
        found.sizes[kind] += size // len(signatures)
        served = (
            name
            for name, info in members.items()
            if not kernel.listed.info.closure
            or put_in(signature.params, signature.lifting, [*info.closure.values()])
        )
        line = found.lines.setdefault((kernel.name.definition, task.arch), Counts())
        for counts in line, *(found.kernels.setdefault((n, task.arch), Counts()) for n in served):
            counts.kinds[kind] += 1
            counts.cached += bool(size)
