"""Takes each module of a plan through the front end, the cache and the compiler."""

import threading
from collections.abc import Callable, Generator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from queue import Empty, SimpleQueue
from typing import TypeVar

from tilebuild.builder.cache import Cache
from tilebuild.builder.frontend.messages import Module, Signature
from tilebuild.builder.plan import KernelPlan
from tilebuild.builder.processes import Children
from tilebuild.builder.project import Project
from tilebuild.builder.toolchain import Compiled, Job, Rejected, TimedOut
from tilebuild.bundle.hints import DEFAULT_OPT_LEVEL

T = TypeVar("T")


@dataclass
class _Bytecode:
    """A module's bytecode, which its archs share."""

    lock: threading.Lock = field(default_factory=threading.Lock)
    data: bytes | None = None


@dataclass(frozen=True)
class Task:
    kernel: KernelPlan
    module: Module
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
        shared = {module: _Bytecode() for module in kernel.modules}
        for arch in kernel.variants:
            modules = (module for module, archs in kernel.modules.items() if arch in archs)
            tasks += [Task(kernel, module, arch, shared[module]) for module in modules]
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
        return _job(project, task, _lower(project, task.module, task.arch))
    with task.shared.lock:
        if task.shared.data is None:
            # The front end checks dtypes against an arch, and the oldest is the strictest.
            task.shared.data = _lower(project, task.module, task.kernel.modules[task.module][0])
    return _job(project, task, task.shared.data)


def _lower(project: Project, module: Module, arch: str, line_info: bool = False) -> bytes:
    config = project.config
    args = module, arch, project.bytecode_version, line_info or config.line_info
    # Never under a minute: a fresh worker's first answer waits for cuda-tile's own imports.
    return bytes(project.frontend.call("lower", *args, timeout=max(config.timeout, 60)))


def _job(project: Project, task: Task, bytecode: bytes) -> Job:
    opt_level = dict(task.module.hints).get("opt_level", DEFAULT_OPT_LEVEL)
    return Job(bytecode, task.arch, opt_level, project.config.host, project.config.line_info)


class Compiler:
    def __init__(
        self, project: Project, cache: Cache, compile: Callable[[Job, float], Compiled]
    ) -> None:
        self._project, self._cache, self._run = project, cache, compile
        self._timeout = project.config.timeout
        # Rows that have timed out once. Their other layouts and archs would each take as long.
        self._hopeless: set[tuple[str, int]] = set()

    def __call__(self, task: Task) -> Outcome:
        signatures = task.module.signatures
        try:
            if not self._is_hopeless(task):
                return self._build(job_of(self._project, task), self._timeout)
        except Rejected as error:
            if isinstance(error, TimedOut) and len(signatures) == 1:
                return Outcome(failures=(self._failure(task, signatures[0], error),))
        failures = self._diagnose(task)
        if failures or self._is_hopeless(task):
            return Outcome(failures=failures)
        # Each is fine alone: the fault was another arch's, or the time limit, which is a variant's.
        try:
            job = _job(self._project, task, _lower(self._project, task.module, task.arch))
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
        """One bad variant fails its whole module, so try each alone, with source locations."""
        failures = []
        for signature in task.module.signatures:
            if self._row(task, signature) in self._hopeless:
                continue
            alone = replace(task.module, signatures=(signature,))
            try:
                bytecode = _lower(self._project, alone, task.arch, line_info=True)
                self._build(_job(self._project, task, bytecode), self._timeout)
            except Rejected as error:
                failures.append(self._failure(task, signature, error))
        return tuple(failures)

    def _failure(self, task: Task, signature: Signature, error: Rejected) -> tuple[Signature, str]:
        if isinstance(error, TimedOut):
            self._hopeless.add(self._row(task, signature))
        return signature, str(error)

    def _is_hopeless(self, task: Task) -> bool:
        return any(self._row(task, s) in self._hopeless for s in task.module.signatures)

    def _row(self, task: Task, signature: Signature) -> tuple[str, int]:
        return task.kernel.name, task.kernel.variants[task.arch][signature.symbol].order
