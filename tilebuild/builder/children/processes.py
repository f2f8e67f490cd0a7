"""Child processes that never outlive the build, nor do their own children."""

import atexit
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from typing import IO, Any

# A helper process that is told of each process group. When its input closes, it kills the groups
# that are left. That also happens when the build is killed outright and can run no handler.
_REAPER = """
import os, sys
groups = set()
for line in sys.stdin:
    groups ^= {int(line)}
for group in groups:
    try:
        os.killpg(group, 9)
    except OSError:
        pass
"""

_lock = threading.RLock()  # a signal handler may cancel while its own thread holds this


class Cancelled(Exception):
    """The build is stopping."""


class Children:
    """Starts each child in a process group of its own: killing tileiras alone orphans its ptxas."""

    def __init__(self) -> None:
        self._running: set[subprocess.Popen[bytes]] = set()
        self.cancelled = False

    @contextmanager
    def start(self, command: Sequence[Any], **options: Any) -> Iterator["subprocess.Popen[bytes]"]:
        with _lock:
            self.check()
            reaper = _reaper()
            child = subprocess.Popen(command, start_new_session=True, **options)
            self._running.add(child)
            _tell(reaper, child)
        try:
            self.check()  # a handler that cancelled during the start has missed this child
            yield child
        finally:
            with _lock:
                _kill(child)
                self._running.remove(child)
                _tell(reaper, child)
            with suppress(OSError), child:  # closes its pipes, and waits for it
                pass

    def run(self, command: Sequence[Any], timeout: float, **options: Any) -> tuple[int, str]:
        """The exit status and the output. Raises subprocess.TimeoutExpired."""
        pipes = {
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.STDOUT,
        }
        with self.start(command, **pipes, **options) as child:
            output, _ = child.communicate(timeout=timeout)
        self.check()
        return child.returncode, output.decode(errors="replace")

    def check(self) -> None:
        if self.cancelled:
            raise Cancelled

    def cancel(self) -> None:
        with _lock:
            self.cancelled = True
            for child in self._running:
                _kill(child)


def _kill(child: "subprocess.Popen[bytes]") -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(child.pid, signal.SIGKILL)


def _tell(reaper: IO[bytes], child: "subprocess.Popen[bytes]") -> None:
    with suppress(OSError):
        reaper.write(b"%d\n" % child.pid)


@cache
def _reaper() -> IO[bytes]:
    reaper = subprocess.Popen(
        [sys.executable, "-ISc", _REAPER],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        bufsize=0,
        start_new_session=True,
    )
    assert reaper.stdin is not None
    atexit.register(reaper.communicate)
    return reaper.stdin
