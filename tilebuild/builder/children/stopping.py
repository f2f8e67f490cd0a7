"""Ctrl-C while threads and child processes are at work."""

import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from tilebuild.builder.children.processes import Children

_ECHO_SECONDS = 1  # `timeout` and other wrappers deliver one stop twice


@contextmanager
def stoppable_children() -> Iterator[Children]:
    """In the block, Ctrl-C kills the children, and KeyboardInterrupt comes only at its end.

    Python would raise it at any line. Inside threading, subprocess or Dask that can leave a lock
    held or released twice, and a finalizer swallows it.
    """
    children = Children()
    stopped_at: list[float] = []

    def stop(*_: object) -> None:
        stopped_at.append(time.monotonic())
        children.cancel()
        if stopped_at[-1] - stopped_at[0] > _ECHO_SECONDS:
            os._exit(130)  # the block is stuck, on a silent scheduler perhaps

    stops = _interrupting_signals()
    try:
        for number in stops:
            signal.signal(number, stop)
        yield children
    finally:
        for number in stops:
            signal.signal(number, signal.default_int_handler)
        if stopped_at:
            # This replaces any error that killing the children has caused.
            raise KeyboardInterrupt from None


def _interrupting_signals() -> list[int]:
    if threading.current_thread() is not threading.main_thread():
        return []
    stops = signal.SIGINT, signal.SIGTERM, signal.SIGHUP
    return [number for number in stops if signal.getsignal(number) is signal.default_int_handler]
