"""Asks the worker, one question at a time, and replaces it when it hangs or faults."""

import os
import pickle
import select
import subprocess
import sys
import tempfile
import threading
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from tilebuild.builder.children.processes import Children
from tilebuild.tuning.samples import Sample
from tilebuild.tuning.worker import Prepared

_START = "import sys; sys.path[:] = sys.argv[1:]; from tilebuild.tuning.worker import main; main()"
_SECONDS, _SECONDS_A_GIGABYTE = 15, 30


class LaunchFailed(Exception):
    pass


class Bench:
    def __init__(self, children: Children) -> None:
        self._children, self._lock, self._stack = children, threading.Lock(), ExitStack()
        self._child: subprocess.Popen[bytes] | None = None

    def time(self, sample: Sample, launches: Sequence[Prepared], rounds: int) -> list[list[float]]:
        return list(self._ask(1, "time", sample, launches, rounds))

    def verdict(self, sample: Sample, ours: Prepared, jits: Prepared, may_round: bool) -> str:
        return str(self._ask(20 if may_round else 1, "verdict", sample, ours, jits, may_round))

    def close(self) -> None:
        self._child = None
        self._stack.close()

    def _ask(self, patience: int, method: str, sample: Sample, *args: Any) -> Any:
        seconds = patience * (_SECONDS + _SECONDS_A_GIGABYTE * sample.size / 1e9)
        with self._lock:
            child, poll = self._child or self._start(), select.poll()
            assert child.stdin and child.stdout
            poll.register(child.stdout, select.POLLIN)
            try:
                pickle.dump((method, sample, *args), child.stdin)
                child.stdin.flush()
                if poll.poll(1000 * seconds):
                    return pickle.load(child.stdout)
                why = f"it ran for more than {seconds:.0f} s"
            except (OSError, EOFError, pickle.UnpicklingError):
                self._children.check()
                self._errors.seek(0)
                lines = self._errors.read().decode(errors="replace").splitlines()
                why = lines[-1] if lines else "its process died"
            self.close()
            raise LaunchFailed(why)

    def _start(self) -> "subprocess.Popen[bytes]":
        self._errors = self._stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        command = [sys.executable, "-c", _START, *map(os.path.abspath, sys.path)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": self._errors}
        self._child = self._stack.enter_context(self._children.start(command, **pipes))
        return self._child
