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

T = TypeVar("T")


class Done(NamedTuple):
    kernels: list[KernelPlan]  # without what was left out
    outcomes: list[tuple[Task, Outcome]]
    thinned: set[tuple[KernelId, str]]  # the kernels that lost a variant, with the arch
    refusals: dict[KernelId, list[Refusal]]


class Rounds:
    """A build may compile several versions of its plan. No batch is compiled twice."""

    def __init__(self, project: Project, compiler: Compiler, threads: int, reporter: Reporter):
        self._project, self._compiler, self._threads = project, compiler, threads
        self._reporter, self._left_out = reporter, list[Failure]()
        self._finished: dict[object, Outcome] = {}

    def thinned(self, kernels: Sequence[KernelPlan]) -> list[KernelPlan]:
        """Without the variants that have failed so far."""
        return [_without(kernel, self._left_out) for kernel in kernels]

    def compile(self, kernels: Sequence[KernelPlan]) -> Done:
        """After a round with failures, another compiles the rest of their batches."""
        while failures := self._round(tasks := tasks_of(kernels := self.thinned(kernels))):
            self._left_out += failures
            # As in a search, a candidate may fail as long as some other call of its kernel is left.
            left = self.thinned(self._project.kernels)
            alive = {
                (k.name.definition, a) for k in left for a, found in k.variants.items() if found
            }
            if fatal := [
                f
                for f in self._left_out
                if not (f.may_be_left_out and (f.task.kernel.name.definition, f.task.arch) in alive)
            ]:
                broken = ((f.task.kernel, f.task.arch) for f in fatal)
                raise with_cure(failure_text(fatal), self._project.settings, broken)
        thinned = {(failure.task.kernel.name, failure.task.arch) for failure in self._left_out}
        outcomes = [(task, self._finished[task.batch, task.arch]) for task in tasks]
        return Done([*kernels], outcomes, thinned, _refusals(self._left_out))

    def outcomes(self, tasks: list[Task]) -> list[Outcome]:
        """For tasks that are only tried. One that fails has no code."""
        self._round(tasks, stops_early=False)
        return [self._finished.get((task.batch, task.arch), Outcome()) for task in tasks]

    def tell_what_is_left_out(self) -> None:
        if refused := [f for f in self._left_out if f.jit_fails_too and not f.is_spare]:
            self._reporter.warn(
                "the compiler refuses some recorded calls, under the JIT too, and a launch of one "
                f"raises the JIT's error: {failure_text(refused)}"
            )
        if spare := [failure for failure in self._left_out if failure.is_spare]:
            self._reporter.note(
                f"left out, since no row needs them or a search would too: {failure_text(spare)}"
            )

    def _round(self, tasks: list[Task], stops_early: bool = True) -> list[Failure]:
        new = [task for task in tasks if (task.batch, task.arch) not in self._finished]
        # The front end's refusals come in seconds, so they do not wait for the compiler.
        lower, jobs = partial(refusals, self._project), self._project.jobs
        with closing(self._each(new * stops_early, lower, jobs, "variants lowered")) as verdicts:
            failures = [failure for _, refused in verdicts for failure in refused]
        new *= not failures
        with closing(self._each(new, self._compiler, self._threads, "variants")) as compiled:
            for task, outcome in compiled:
                failures += outcome.failures
                self._finished |= {} if outcome.failures else {(task.batch, task.arch): outcome}
        return failures

    def _each(
        self, tasks: list[Task], work: Callable[[Task], T], count: int, what: str
    ) -> Generator[tuple[Task, T], None, None]:
        def named(task: Task) -> T:
            with self._reporter.working_on(task.kernel.name.definition):
                return work(task)

        results = closing(run_tasks(self._project.children, tasks, named, count))
        total = sum(len(task.batch.signatures) for task in tasks)
        with self._reporter.progress(total, what) as advance, results as found:
            for task, result in found:
                yield task, result
                advance(len(task.batch.signatures))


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
