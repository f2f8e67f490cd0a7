"""A dry run of a build: the front end runs, and the compiler does not."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from tilebuild.builder.cache import Cache
from tilebuild.builder.children.parallel import run_tasks
from tilebuild.builder.compile.tasks import Task, job_of, lowered_for, tasks_of
from tilebuild.builder.config.settings import Settings
from tilebuild.builder.plan.outcome import Outcome
from tilebuild.builder.project import open_project
from tilebuild.bundle.identity import KernelId
from tilebuild.cutile.model import Rejected


@dataclass(frozen=True)
class Preview:
    variants: dict[tuple[KernelId, str], int]  # by kernel and arch
    cached: Counter[tuple[KernelId, str]]
    notes: list[str]
    errors: list[str]
    generalized: dict[KernelId, Outcome]
    kinds: dict[tuple[KernelId, str], Counter[str]]


def preview(settings: Settings, directory: Path, jobs: int | None, cache: Cache) -> Preview:
    cached: Counter[tuple[KernelId, str]] = Counter()
    errors: set[str] = set()
    left_out: set[str] = set()
    with open_project(settings, directory, jobs) as project:

        def is_cached(task: Task) -> bool:
            try:
                job = job_of(project, task, lowered_for(project, task))
                return cache.get(job.key(project.toolchain)) is not None
            except Rejected as error:
                (left_out if task.is_candidate else errors).add(f"{task.kernel.name}: {error}")
                return False

        for task, hit in run_tasks(project.children, tasks_of(project), is_cached, project.jobs):
            cached[task.kernel.name, task.arch] += hit * len(task.batch.signatures)

    variants = {(k.name, arch): len(v) for k in project.kernels for arch, v in k.variants.items()}
    outcomes = {k.name: k.generalized for k in project.kernels if k.generalized}
    notes = [f"a candidate would be left out: {why}" for why in sorted(left_out)]
    notes += (
        f"{kernel.name} needs cuda-tile's front end to match live, since it reads an object that "
        "may hide a change. Each variant's first launch then waits for that, and another cuda-tile "
        "may miss. Let it read only numbers, enums, dataclasses, containers and functions."
        for kernel in project.kernels
        if not kernel.listed.info.plain
    )
    kinds = {
        (kernel.name, arch): Counter(variant.kind.value for variant in planned.values())
        for kernel in project.kernels
        for arch, planned in kernel.variants.items()
    }
    return Preview(variants, cached, project.notes + notes, sorted(errors), outcomes, kinds)
