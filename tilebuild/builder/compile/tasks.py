"""Takes each batch of a plan through the front end, the cache and the compiler."""

import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace

from tilebuild.builder.cache import Cache
from tilebuild.builder.compile.toolchain import Compiled, Job, TimedOut
from tilebuild.builder.frontend.messages import Batch
from tilebuild.builder.plan.entry import KernelPlan
from tilebuild.builder.project import Project
from tilebuild.bundle.hints import DEFAULT_OPT_LEVEL
from tilebuild.cutile.model import Lowered, Rejected, Signature, Target


@dataclass
class _Bytecode:
    """A batch's bytecode, which its archs share."""

    lock: threading.Lock = field(default_factory=threading.Lock)
    data: Lowered | None = None


@dataclass(frozen=True)
class Task:
    kernel: KernelPlan
    batch: Batch
    arch: str
    shared: _Bytecode

    @property
    def is_candidate(self) -> bool:
        """Whether it is a search's candidate, which the build leaves out if it fails."""
        return self.kernel.variants[self.arch][self.batch.signatures[0].symbol].candidate


@dataclass(frozen=True)
class Outcome:
    compiled: Compiled | None = None
    lowered: Lowered | None = None
    cached: bool = False
    failures: tuple[tuple[Signature, str], ...] = ()


def tasks_of(project: Project) -> list[Task]:
    """The heavy kernels come first, so that no long compile starts last."""
    tasks = []
    for kernel in sorted(project.kernels, key=lambda k: not k.listed.info.multiplies_matrices):
        shared = {batch: _Bytecode() for batch in kernel.batches}
        for arch in kernel.variants:
            batches = (batch for batch, archs in kernel.batches.items() if arch in archs)
            tasks += [Task(kernel, batch, arch, shared[batch]) for batch in batches]
    # A worker imports the kernels for one GPU, so the tasks of each GPU stay together.
    return sorted(tasks, key=lambda task: task.batch.gpu.card.key)


def lowered_for(project: Project, task: Task) -> Lowered:
    if tuple(map(int, project.bytecode_version.split("."))) < (13, 3):  # it differs by arch
        return _lower(project, task.batch, task.arch)
    with task.shared.lock:
        if task.shared.data is None:
            # The front end checks dtypes against an arch, and the oldest is the strictest.
            task.shared.data = _lower(project, task.batch, task.kernel.batches[task.batch][0])
    return task.shared.data


def _lower(project: Project, batch: Batch, arch: str, line_info: bool = False) -> Lowered:
    settings = project.settings
    target = Target(arch, project.bytecode_version, line_info or settings.line_info)
    lowered: Lowered = project.frontend.call(
        batch.gpu, "lower", batch, target, timeout=settings.timeout
    )
    return lowered


def job_of(project: Project, task: Task, lowered: Lowered) -> Job:
    opt_level = dict(task.batch.hints).get("opt_level", DEFAULT_OPT_LEVEL)
    return Job(
        lowered.bytecode, task.arch, opt_level, project.settings.host, project.settings.line_info
    )


class Compiler:
    def __init__(
        self, project: Project, cache: Cache, compile: Callable[[Job, float], Compiled]
    ) -> None:
        self._project, self._cache, self._run = project, cache, compile
        self._timeout = project.settings.timeout
        # Rows that have timed out once. Their other layouts and archs would each take as long.
        self._timed_out: set[tuple[str, int]] = set()

    def __call__(self, task: Task) -> Outcome:
        signatures = task.batch.signatures
        try:
            if not self._has_timed_out(task):
                return self._build(task, lowered_for(self._project, task), self._timeout)
        except Rejected as error:
            if isinstance(error, TimedOut) and len(signatures) == 1:
                return Outcome(failures=(self._failure(task, signatures[0], error),))
        failures = self._diagnose(task)
        if failures or self._has_timed_out(task):
            return Outcome(failures=failures)
        # Each compiles alone, so the batch failed for another arch, or for its combined time.
        try:
            lowered = _lower(self._project, task.batch, task.arch)
            return self._build(task, lowered, self._timeout * len(signatures))
        except Rejected as error:
            return Outcome(failures=tuple((s, str(error)) for s in signatures))

    def refused(self, task: Task) -> list[tuple[Signature, str]]:
        """What the front end refuses, which a build learns before it compiles anything."""
        with suppress(Rejected):
            if task.is_candidate or lowered_for(self._project, task):
                return []
        failures = []
        for signature in task.batch.signatures:
            try:
                if self._row(task, signature) not in self._timed_out:
                    alone = replace(task.batch, signatures=(signature,))
                    _lower(self._project, alone, task.arch, line_info=True)
            except Rejected as error:
                failures.append(self._failure(task, signature, error))
        return failures

    def _build(self, task: Task, lowered: Lowered, timeout: float) -> Outcome:
        job = job_of(self._project, task, lowered)
        key = job.key(self._project.toolchain)
        if compiled := self._cache.get(key):
            return Outcome(compiled, lowered, cached=True)
        compiled = self._run(job, timeout)
        self._cache.put(key, compiled)
        return Outcome(compiled, lowered)

    def _diagnose(self, task: Task) -> tuple[tuple[Signature, str], ...]:
        """One bad variant fails its whole batch, so try each alone, with source locations."""
        failures = []
        for signature in task.batch.signatures:
            if self._row(task, signature) in self._timed_out:
                continue
            alone = replace(task.batch, signatures=(signature,))
            try:
                lowered = _lower(self._project, alone, task.arch, line_info=True)
                self._build(task, lowered, self._timeout)
            except Rejected as error:
                failures.append(self._failure(task, signature, error))
        return tuple(failures)

    def _failure(self, task: Task, signature: Signature, error: Rejected) -> tuple[Signature, str]:
        if isinstance(error, TimedOut):
            self._timed_out.add(self._row(task, signature))
        return signature, str(error)

    def _has_timed_out(self, task: Task) -> bool:
        return any(self._row(task, s) in self._timed_out for s in task.batch.signatures)

    def _row(self, task: Task, signature: Signature) -> tuple[str, int]:
        return task.kernel.name, task.kernel.variants[task.arch][signature.symbol].order
