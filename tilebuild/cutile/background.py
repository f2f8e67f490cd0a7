"""Runs the JIT's compiler on a thread, one call at a time, so that no launch waits for it."""

import atexit
import os
import signal
import subprocess
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from cuda.tile import _compile
from cuda.tile._passes import ast2hir

_MOST_COMPILES, _MOST_SECONDS, _NICENESS = 256, 300, 10

_lock, _waiting = threading.Lock(), deque[Callable[[], None]]()
_thread: threading.Thread | None = None
_child: "subprocess.Popen[bytes] | None" = None
_allowance = _MOST_COMPILES


class Compile(Exception):
    """A twin raises this for a call whose code it does not have yet."""

    result: Any = None
    has_failed = False

    @property
    def is_ready(self) -> bool:
        return self.result is not None


def twin_of(kernel: Any, is_unchanged: Callable[[], bool]) -> Any:
    """A copy of the kernel. Where a launch of the kernel would compile, one of the copy has the
    thread do that, and raises Compile."""
    twin, compiles = kernel.replace_hints(), list[tuple[Any, Compile]]()

    def compile(signature: Any, context: Any, *rest: Any) -> Any:
        def work() -> None:
            with suppress(Exception):
                with _compile._compiler_lock:  # it keeps a function's globals as it first met them
                    ast2hir.get_function_hir.cache_clear()
                if is_unchanged():
                    result = type(twin)._compile(twin, signature, context, *rest)
                    job.result = result if is_unchanged() else None
            job.has_failed = job.result is None

        # A signature has no hash, and its text does not tell two enums of one name apart.
        known = [job for key, job in compiles if key == (signature, rest)]
        if (job := known[0] if known else Compile()).is_ready:
            return job.result
        if not known and _start(work):
            compiles.append(((signature, rest), job))
        raise job

    twin._compile = compile
    return twin


def _start(work: Callable[[], None]) -> bool:
    global _allowance, _thread
    with _lock:
        if _allowance <= 0:
            return False
        _allowance -= 1
        _waiting.append(work)
        if _thread is None:
            _compile.subprocess = _Subprocess()
            _thread = threading.Thread(target=_serve, name="tilebuild-jit", daemon=True)
            _thread.start()
    return True


def _serve() -> None:
    """The newest first. The thread ends when there is nothing to do."""
    global _thread
    while True:
        with _lock:
            if not _waiting:
                _thread = None
                return
            work = _waiting.pop()
        work()


class _Subprocess:
    """cuda-tile holds its lock while its compiler runs. On the thread it lets go of that lock
    meanwhile, and the compiler can be stopped."""

    def __getattr__(self, name: str) -> Any:
        return getattr(subprocess, name)

    def run(self, command: Any, **options: Any) -> Any:
        global _child
        if threading.current_thread() is not _thread or "--gpu-name" not in command:
            return subprocess.run(command, **options)
        with _lock:
            if _allowance < 0:
                raise SystemExit  # which only ends this thread
            quiet: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
            environment = options.get("env")
            _child = child = subprocess.Popen(
                command, env=environment, start_new_session=True, **quiet
            )
        _compile._compiler_lock.release()
        try:
            with suppress(OSError):
                os.setpriority(os.PRIO_PGRP, child.pid, _NICENESS)
            child.wait(_MOST_SECONDS)
        finally:
            _kill()
            _compile._compiler_lock.acquire()
        if child.returncode:
            raise RuntimeError("the compiler failed")
        return subprocess.CompletedProcess(command, 0)


def _kill() -> None:
    global _child
    child, _child = _child, None
    if child and child.returncode is None:
        with suppress(OSError):
            os.killpg(child.pid, signal.SIGKILL)
        child.wait()


@atexit.register
def _stop() -> None:
    global _allowance
    with _lock:
        _allowance = -1
        _waiting.clear()
        _kill()


def _start_afresh() -> None:
    global _lock, _thread, _child
    _lock, _thread, _child = threading.Lock(), None, None
    _waiting.clear()
    _compile._compiler_lock.release()


# A fork must not copy cuda-tile's lock while the thread holds it.
os.register_at_fork(
    before=_compile._compiler_lock.acquire,
    after_in_parent=_compile._compiler_lock.release,
    after_in_child=_start_afresh,
)
