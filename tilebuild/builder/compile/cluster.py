"""Runs compile jobs on a Dask cluster."""

import threading
import time
from functools import cache
from typing import Any

from tilebuild.builder.children.processes import Cancelled, Children
from tilebuild.builder.compile.toolchain import (
    Compiled,
    CompileJob,
    Toolchain,
    compile_job,
    find_toolchain,
)
from tilebuild.cutile.model import Rejected
from tilebuild.errors import CompileError, ConfigError

_PATIENCE = 60  # seconds that a cluster may be without workers


class Cluster:
    def __init__(self, address: str, toolchain: Toolchain, children: Children) -> None:
        try:
            import distributed
        except ImportError:
            raise ConfigError("a scheduler needs the extra `tilebuild[build,dask]`") from None
        self._address, self._toolchain, self._children = address, toolchain, children
        try:
            self._client = distributed.Client(address, timeout=10, set_as_default=False)
        except (OSError, ValueError) as error:
            raise CompileError(
                f"cannot reach a Dask scheduler at {address} ({error}). Start one with "
                "`dask scheduler`, or unset TILEBUILD_SCHEDULER."
            ) from None
        try:
            self._wait_for_a_worker()
            self._check_workers()
        except BaseException:
            self.close()
            raise
        self.slots: int = sum(self._client.nthreads().values())

    def compile(self, job: CompileJob, timeout: float) -> Compiled:
        identity = self._toolchain.identity
        future = self._client.submit(_compile, identity, job, timeout, pure=False)
        # Waited for apart, since a time limit on `result` would also cancel the download.
        done = threading.Event()
        future.add_done_callback(lambda _: done.set())
        while not done.wait(1):
            self._wait_for_a_worker()  # the scheduler itself moves a dead worker's jobs
        try:
            result: Compiled | Rejected = future.result()
        except Exception as error:
            raise self._lost(error) from None
        if isinstance(result, Rejected):
            raise result
        return result

    def close(self) -> None:
        self._client.close()

    def _lost(self, error: Exception) -> Exception:
        if self._children.cancelled:
            return Cancelled()
        return CompileError(
            f"the cluster at {self._address} failed ({type(error).__name__}: {error}). "
            "Finished work is in the cache; build again."
        )

    def _wait_for_a_worker(self) -> None:
        for _ in range(4 * _PATIENCE):
            try:
                self._children.check()
                if self._client.nthreads():
                    return
            except Exception as error:
                raise self._lost(error) from None
            time.sleep(0.25)
        raise CompileError(
            f"the scheduler has had no worker for {_PATIENCE} s. Start some with "
            f"`dask worker {self._address}`."
        )

    def _check_workers(self) -> None:
        answers: dict[str, Any] = self._client.run(_toolchain, on_error="return")
        wrong = [
            f"  {worker}: {answer}"
            for worker, answer in sorted(answers.items())
            if getattr(answer, "identity", None) != self._toolchain.identity
        ]
        if wrong:
            raise CompileError(
                f"this build uses {self._toolchain}, and these workers have another compiler. "
                "Install the same tilebuild[build,dask] on them:\n" + "\n".join(wrong)
            )


@cache
def _toolchain() -> Toolchain:
    return find_toolchain()


def _compile(identity: str, job: CompileJob, timeout: float) -> Compiled | Rejected:
    """Runs on a worker, which may have joined since the check."""
    if _toolchain().identity != identity:
        raise CompileError(f"a worker has another compiler, {_toolchain()}")
    try:
        return compile_job(_toolchain(), job, timeout, Children())
    except Rejected as error:
        # Returned and not raised, so that the worker does not log it as its own failure.
        return error
