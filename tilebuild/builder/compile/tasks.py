"""Takes each batch of a plan through the front end, the cache and the compiler."""

import threading
from collections.abc import Callable, Generator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from queue import Empty, SimpleQueue
from typing import TypeVar

from tilebuild.builder.cache import Cache
from tilebuild.builder.children.processes import Children
from tilebuild.builder.compile.toolchain import Compiled, Job, TimedOut
from tilebuild.builder.frontend.messages import Batch, Signature
from tilebuild.builder.plan.variants import KernelPlan
from tilebuild.builder.project import Project
from tilebuild.bundle.hints import DEFAULT_OPT_LEVEL
from tilebuild.cutile.target import Rejected, Target

T = TypeVar("T")


@dataclass
class _Bytecode:
    """A batch's bytecode, which its archs share."""

    lock: threading.Lock = field(default_factory=threading.Lock)
    data: bytes | None = None


@dataclass(frozen=True)
class Task:
    kernel: KernelPlan
    batch: Batch
    arch: str
    shared: _Bytecode


@dataclass(frozen=True)
class Outcome:
    compiled: Compiled | None = None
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
    return tasks


def run_tasks(
    children: Children, tasks: list[Task], work: Callable[[Task], T], threads: int
) -> Generator[tuple[Task, T], None, None]:
    """Results as they come. However the loop over them ends, no child process is left."""
    done: SimpleQueue[Future[T]] = SimpleQueue()
    with ThreadPoolExecutor(threads) as pool:
        try:
            futures = {pool.submit(work, task): task for task in tasks}
            for future in futures:
                future.add_done_callback(done.put)
            while futures:
                future = _next(done, children)
                yield futures.pop(future), future.result()
        except BaseException:
            children.cancel()
            pool.shutdown(cancel_futures=True)
            raise


def _next(queue: SimpleQueue[T], children: Children) -> T:
    """Wakes now and then: a signal that lands on another thread is handled only by this one."""
    while True:
        children.check()
        with suppress(Empty):
            return queue.get(timeout=0.2)


def job_of(project: Project, task: Task) -> Job:
    if tuple(map(int, project.bytecode_version.split("."))) < (13, 3):  # it differs by arch
        return _job(project, task, _lower(project, task.batch, task.arch))
    with task.shared.lock:
        if task.shared.data is None:
            # The front end checks dtypes against an arch, and the oldest is the strictest.
            task.shared.data = _lower(project, task.batch, task.kernel.batches[task.batch][0])
    return _job(project, task, task.shared.data)


def _lower(project: Project, batch: Batch, arch: str, line_info: bool = False) -> bytes:
    settings = project.settings
    target = Target(arch, project.bytecode_version, line_info or settings.line_info)
    # Never under a minute: a fresh worker's first answer waits for cuda-tile's own imports.
    return bytes(project.frontend.call("lower", batch, target, timeout=max(settings.timeout, 60)))


def _job(project: Project, task: Task, bytecode: bytes) -> Job:
    opt_level = dict(task.batch.hints).get("opt_level", DEFAULT_OPT_LEVEL)
    return Job(bytecode, task.arch, opt_level, project.settings.host, project.settings.line_info)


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
                return self._build(job_of(self._project, task), self._timeout)
        except Rejected as error:
            if isinstance(error, TimedOut) and len(signatures) == 1:
                return Outcome(failures=(self._failure(task, signatures[0], error),))
        failures = self._diagnose(task)
        if failures or self._has_timed_out(task):
            return Outcome(failures=failures)
        # Each compiles alone, so the batch failed for another arch, or for its combined time.
        try:
            job = _job(self._project, task, _lower(self._project, task.batch, task.arch))
            return self._build(job, self._timeout * len(signatures))
        except Rejected as error:
            return Outcome(failures=tuple((s, str(error)) for s in signatures))

    def _build(self, job: Job, timeout: float) -> Outcome:
        key = job.key(self._project.toolchain)
        if compiled := self._cache.get(key):
            return Outcome(compiled, cached=True)
        compiled = self._run(job, timeout)
        self._cache.put(key, compiled)
        return Outcome(compiled)

    def _diagnose(self, task: Task) -> tuple[tuple[Signature, str], ...]:
        """One bad variant fails its whole batch, so try each alone, with source locations."""
        failures = []
        for signature in task.batch.signatures:
            if self._row(task, signature) in self._timed_out:
                continue
            alone = replace(task.batch, signatures=(signature,))
            try:
                bytecode = _lower(self._project, alone, task.arch, line_info=True)
                self._build(_job(self._project, task, bytecode), self._timeout)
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
