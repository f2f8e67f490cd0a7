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
from tilebuild.builder.reporter import Reporter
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
    sizes: Counter[str]  # by kind, the bytes of those that are in the cache


def preview(
    settings: Settings, directory: Path, jobs: int | None, cache: Cache, reporter: Reporter
) -> Preview:
    cached: Counter[tuple[KernelId, str]] = Counter()
    sizes: Counter[str] = Counter()
    errors: set[str] = set()
    left_out: set[str] = set()
    with open_project(settings, directory, jobs, None, reporter) as project:

        def cached_size(task: Task) -> int:
            try:
                with reporter.working_on(task.kernel.name):
                    job = job_of(project, task, lowered_for(project, task))
            except Rejected as error:
                (left_out if task.is_candidate else errors).add(f"{task.kernel.name}: {error}")
                return 0
            compiled = cache.get(job.key(project.toolchain))
            return len(compiled.fatbin) if compiled else 0

        tasks = tasks_of(project)
        with reporter.progress(
            sum(len(t.batch.signatures) for t in tasks), "variants lowered"
        ) as advance:
            for task, size in run_tasks(project.children, tasks, cached_size, project.jobs):
                signatures, planned = task.batch.signatures, task.kernel.variants[task.arch]
                cached[task.kernel.name, task.arch] += bool(size) * len(signatures)
                for signature in signatures:
                    sizes[planned[signature.symbol].kind] += size // len(signatures)
                advance(len(signatures))

    variants = {(k.name, arch): len(v) for k in project.kernels for arch, v in k.variants.items()}
    outcomes = {k.name: k.generalized for k in project.kernels if k.generalized}
    notes = [f"a candidate would be left out: {why}" for why in sorted(left_out)]
    notes += (
        f"{name} needs cuda-tile's front end to match live, since it reads an object that "
        "may hide a change. Each variant's first launch then waits for that, and another cuda-tile "
        "may miss. Let it read only numbers, enums, dataclasses, containers and functions."
        for name in dict.fromkeys(
            k.name.definition for k in project.kernels if not k.listed.info.plain
        )
    )
    kinds = {
        (kernel.name, arch): Counter(variant.kind.value for variant in planned.values())
        for kernel in project.kernels
        for arch, planned in kernel.variants.items()
    }
    return Preview(variants, cached, project.notes + notes, sorted(errors), outcomes, kinds, sizes)
