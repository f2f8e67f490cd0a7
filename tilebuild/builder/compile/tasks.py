"""Takes each batch of a plan through the front end, the cache and the compiler."""

import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from tilebuild.builder.compile.batches import Batch, batches_of
from tilebuild.builder.compile.toolchain import Compiled, CompileJob, TimedOut
from tilebuild.builder.plan.entry import KernelPlan
from tilebuild.builder.plan.priority import Planned
from tilebuild.builder.project import Project
from tilebuild.bundle.hints import DEFAULT_OPT_LEVEL
from tilebuild.bundle.model import arch_number
from tilebuild.cutile.model import Lowered, Rejected, Signature, Target


@dataclass
class _Bytecode:
    """A batch's bytecode, which its archs share."""

    oldest_arch: str
    lock: threading.Lock = field(default_factory=threading.Lock)
    data: Lowered | None = None


@dataclass(frozen=True)
class Task:
    kernel: KernelPlan
    batch: Batch
    arch: str
    shared: _Bytecode

    def planned(self, signature: Signature) -> Planned:
        return self.kernel.variants[self.arch][signature.symbol]


@dataclass(frozen=True)
class Failure:
    task: Task
    signature: Signature
    message: str
    timed_out: bool = False
    jit_fails_too: bool = False

    @property
    def is_spare(self) -> bool:
        planned = self.task.planned(self.signature)
        return planned.candidate or planned.is_optional

    @property
    def may_be_left_out(self) -> bool:
        return self.is_spare or self.jit_fails_too


@dataclass(frozen=True)
class Outcome:
    compiled: Compiled | None = None
    lowered: Lowered | None = None
    cached: bool = False
    failures: tuple[Failure, ...] = ()


def tasks_of(kernels: Sequence[KernelPlan]) -> list[Task]:
    """The heavy kernels come first, so that no long compile starts last."""
    tasks = []
    for kernel in sorted(kernels, key=lambda k: not k.listed.info.multiplies_matrices):
        batches = batches_of(kernel)
        shared = {batch: _Bytecode(min(archs, key=arch_number)) for batch, archs in batches.items()}
        for arch in kernel.variants:
            own = (batch for batch, archs in batches.items() if arch in archs)
            tasks += [Task(kernel, batch, arch, shared[batch]) for batch in own]
    # A worker imports the kernels for one GPU, so the tasks of each GPU stay together.
    return sorted(tasks, key=lambda task: task.batch.source.gpu.card.key)


def lowered_for(project: Project, task: Task) -> Lowered:
    if tuple(map(int, project.bytecode_version.split("."))) < (13, 3):  # it differs by arch
        return _lower(project, task.batch, task.arch)
    with task.shared.lock:
        if task.shared.data is None:
            # The front end checks dtypes against an arch, and the oldest is the strictest.
            task.shared.data = _lower(project, task.batch, task.shared.oldest_arch)
    return task.shared.data


def _lower(project: Project, batch: Batch, arch: str, line_info: bool = False) -> Lowered:
    settings = project.settings
    target = Target(arch, project.bytecode_version, line_info or settings.line_info)
    lowered: Lowered = project.oracle.ask(
        "lower", batch.source, batch.signatures, batch.hints, batch.instead, target
    )
    return lowered


def refusals(project: Project, task: Task) -> list[Failure]:
    """What the front end refuses, which a build learns before it compiles anything."""
    with suppress(Rejected):
        lowered_for(project, task)
        return []
    failures = []
    for signature in task.batch.signatures:
        try:
            _lower(project, task.batch._replace(signatures=(signature,)), task.arch, line_info=True)
        except TimedOut as error:  # the others would each take as long
            return [Failure(task, other, str(error)) for other in task.batch.signatures]
        except Rejected as error:
            failures.append(Failure(task, signature, str(error)))
    return failures


def job_of(project: Project, task: Task, lowered: Lowered) -> CompileJob:
    opt_level = dict(task.batch.hints).get("opt_level", DEFAULT_OPT_LEVEL)
    return CompileJob(
        lowered.bytecode, task.arch, opt_level, project.settings.host, project.settings.line_info
    )


class Compiler:
    def __init__(self, project: Project, compile: Callable[[CompileJob, float], Compiled]) -> None:
        self._project, self._cache, self._run = project, project.oracle.cache, compile
        self._timeout = project.settings.timeout
        # Rows that have timed out once, with the message.
        # Their other layouts and archs would each take as long.
        self._timed_out: dict[tuple[str, int], str] = {}

    def __call__(self, task: Task) -> Outcome:
        signatures = task.batch.signatures
        try:
            if not self._has_timed_out(task):
                return self._build(task, lowered_for(self._project, task), self._timeout)
        except Rejected as error:
            if isinstance(error, TimedOut) and len(signatures) == 1:
                return Outcome(failures=(self._failure(task, signatures[0], error),))
        failures = self._diagnose(task)
        if failures:
            return Outcome(failures=failures)
        # Each compiles alone, so the batch failed for another arch, or for its combined time.
        try:
            lowered = _lower(self._project, task.batch, task.arch)
            return self._build(task, lowered, self._timeout * len(signatures))
        except Rejected as error:
            return Outcome(failures=tuple(Failure(task, s, str(error)) for s in signatures))

    def _build(self, task: Task, lowered: Lowered, timeout: float) -> Outcome:
        job = job_of(self._project, task, lowered)
        key = job.key(self._project.toolchain)
        if compiled := self._cache.get(key):
            return Outcome(compiled, lowered, cached=True)
        compiled = self._run(job, timeout)
        self._cache.put(key, compiled)
        return Outcome(compiled, lowered)

    def _diagnose(self, task: Task) -> tuple[Failure, ...]:
        """One bad variant fails its whole batch, so try each alone, with source locations."""
        failures = []
        for signature in task.batch.signatures:
            if self._row(task, signature) in self._timed_out:
                message = self._timed_out[self._row(task, signature)]
                failures.append(Failure(task, signature, message, timed_out=True))
                continue
            alone = task.batch._replace(signatures=(signature,))
            try:
                lowered = _lower(self._project, alone, task.arch, line_info=True)
                self._build(task, lowered, self._timeout)
            except Rejected as error:
                failures.append(self._failure(task, signature, error))
        return tuple(failures)

    def _failure(self, task: Task, signature: Signature, error: Rejected) -> Failure:
        if isinstance(error, TimedOut):
            self._timed_out[self._row(task, signature)] = str(error)
            return Failure(task, signature, str(error), timed_out=True)
        return Failure(task, signature, str(error), False, self._jit_fails(task, signature))

    def _jit_fails(self, task: Task, signature: Signature) -> bool:
        """On the pretend GPU nothing is compiled, so a recording may hold such a call."""
        if not (planned := task.planned(signature)).point.recorded or planned.change:
            return False
        examples = dict(signature.lifting.example if signature.lifting else ())
        params = tuple(examples.get(i, param) for i, param in enumerate(signature.params))
        exact = task.batch._replace(signatures=(Signature("exact", params, jit_padding=True),))
        try:
            self._build(task, _lower(self._project, exact, task.arch), self._timeout)
        except Rejected as error:
            return not isinstance(error, TimedOut)
        return False

    def _has_timed_out(self, task: Task) -> bool:
        return any(self._row(task, s) in self._timed_out for s in task.batch.signatures)

    def _row(self, task: Task, signature: Signature) -> tuple[str, int]:
        return task.kernel.name, task.planned(signature).order
