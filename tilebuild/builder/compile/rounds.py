"""Compiles a whole plan. A variant that no row depends on is left out if it fails."""

import re
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import NamedTuple, TypeVar

from tilebuild.builder.children.parallel import run_tasks
from tilebuild.builder.compile.failures import failure_text, with_cure
from tilebuild.builder.compile.tasks import Compiler, Failure, Outcome, Task, refusals, tasks_of
from tilebuild.builder.plan import planner
from tilebuild.builder.plan.entry import KernelPlan
from tilebuild.builder.project import Project
from tilebuild.builder.reporter import Reporter
from tilebuild.bundle.identity import KernelId
from tilebuild.bundle.model import Refusal
from tilebuild.errors import counted

T = TypeVar("T")


class Done(NamedTuple):
    kernels: list[KernelPlan]  # without what was left out
    outcomes: list[tuple[Task, Outcome]]
    thinned: set[tuple[KernelId, str]]  # the kernels that lost a variant, with the arch
    refusals: dict[KernelId, list[Refusal]]


def compile_all(project: Project, compiler: Compiler, threads: int, reporter: Reporter) -> Done:
    """After a round with failures, another compiles the rest of their batches."""
    kernels, left_out, finished = project.kernels, list[Failure](), dict[object, Outcome]()
    total, archs = _count(tasks_of(kernels)), ", ".join(project.archs)
    reporter.note(f"building {counted(total, 'variant')} for {archs}, {project.jobs} at a time")

    def each(
        tasks: list[Task], work: Callable[[Task], T], count: int, what: str
    ) -> Generator[tuple[Task, T], None, None]:
        def named(task: Task) -> T:
            with reporter.working_on(task.kernel.name.definition):
                return work(task)

        results = closing(run_tasks(project.children, tasks, named, count))
        with reporter.progress(_count(tasks), what) as advance, results as found:
            for task, result in found:
                yield task, result
                advance(len(task.batch.signatures))

    while True:
        tasks = tasks_of(kernels)
        new = [task for task in tasks if (task.batch, task.arch) not in finished]
        # The front end's refusals come in seconds, so they do not wait for the compiler.
        with closing(
            each(new, partial(refusals, project), project.jobs, "variants lowered")
        ) as verdicts:
            failures = [failure for _, refused in verdicts for failure in refused]
        with closing(each(new * (not failures), compiler, threads, "variants")) as compiled:
            for task, outcome in compiled:
                failures += outcome.failures
                finished |= {} if outcome.failures else {(task.batch, task.arch): outcome}
        if not failures:
            break
        left_out += failures
        kernels = [_without(kernel, left_out) for kernel in kernels]
        # As in a search, a candidate may fail as long as some other call of its kernel is left.
        alive = {(k.name.definition, arch) for k in kernels for arch, v in k.variants.items() if v}
        if fatal := [
            f
            for f in left_out
            if not (f.may_be_left_out and (f.task.kernel.name.definition, f.task.arch) in alive)
        ]:
            broken = ((f.task.kernel, f.task.arch) for f in fatal)
            raise with_cure(failure_text(fatal), project.settings, broken)
    refused = [failure for failure in left_out if failure.jit_fails_too and not failure.is_spare]
    if refused:
        reporter.warn(
            "the compiler refuses some recorded calls, under the JIT too, and a launch of one "
            f"raises the JIT's error: {failure_text(refused)}"
        )
    if spare := [failure for failure in left_out if failure.is_spare]:
        reporter.note(
            f"left out, since no row needs them or a search would too: {failure_text(spare)}"
        )
    thinned = {(failure.task.kernel.name, failure.task.arch) for failure in left_out}
    outcomes = [(task, finished[task.batch, task.arch]) for task in tasks]
    return Done(kernels, outcomes, thinned, _refusals(left_out))


def _refusals(failures: Sequence[Failure]) -> dict[KernelId, list[Refusal]]:
    found: dict[KernelId, list[Refusal]] = {}
    for failure in sorted(failures, key=lambda f: (f.task.arch, f.signature.symbol)):
        task, (_, params, _, lifting) = failure.task, failure.signature
        if failure.jit_fails_too or task.planned(failure.signature).candidate:
            # A message names files by their paths, which must not get into a wheel.
            message = re.sub(r"(?<![\w.])/\S*/", "", failure.message)
            refusal = Refusal(
                task.arch, params, lifting, task.batch.hints, message, failure.timed_out
            )
            found.setdefault(task.kernel.name, []).append(refusal)
    return found


def _count(tasks: Sequence[Task]) -> int:
    return sum(len(task.batch.signatures) for task in tasks)


def _without(kernel: KernelPlan, failures: Sequence[Failure]) -> KernelPlan:
    variants = {**kernel.variants}
    for arch in variants:
        if failed := {
            f.signature.symbol
            for f in failures
            if (f.task.kernel.name, f.task.arch) == (kernel.name, arch)
        }:
            variants[arch] = planner.without(variants[arch], failed)
    return replace(kernel, variants=variants)
