"""Runs a command with every Python process in it watched."""

import json
import os
import signal
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from tilebuild.errors import ConfigError
from tilebuild.record import events
from tilebuild.record.child import VARIABLE
from tilebuild.record.events import Event


def watch(
    command: Sequence[str],
    settings: Mapping[str, Any],
    environment: Mapping[str, str] | None = None,
    stdout: int | None = None,
) -> tuple[int, list[Event]]:
    """The command's exit status, as a shell would give it, and the events that it logged."""
    path = filter(None, (str(Path(__file__).with_name("site")), os.environ.get("PYTHONPATH")))
    with tempfile.TemporaryDirectory(prefix="tilebuild-", ignore_cleanup_errors=True) as folder:
        os.mkfifo(pipe := os.path.join(folder, "events"))
        added = {
            VARIABLE: json.dumps({**settings, "pipe": pipe}),
            "PYTHONPATH": os.pathsep.join(path),
        }
        with open(pipe, "r+b", buffering=0) as ends, ThreadPoolExecutor(1) as pool:
            received = pool.submit(dict.fromkeys, events.receive(ends.fileno()))
            try:
                status = _run(command, {**os.environ, **added, **(environment or {})}, stdout)
            finally:
                events.finish(ends.fileno())
    return 128 - status if status < 0 else status, list(received.result())


def _run(command: Sequence[str], environment: Mapping[str, str], stdout: int | None) -> int:
    try:
        child = subprocess.Popen(command, env=environment, stdout=stdout)
    except OSError as error:
        raise ConfigError(f"cannot run {command[0]}: {error.strerror}") from None
    # A server's warm-up ends with a signal, and what it launched must still be kept. The
    # terminal sends Ctrl-C to the command itself.
    before = {signal.SIGINT: signal.signal(signal.SIGINT, signal.SIG_IGN)}
    for stop in (signal.SIGTERM, signal.SIGHUP):
        before[stop] = signal.signal(stop, lambda number, _: child.send_signal(number))
    try:
        return child.wait()
    finally:
        for stop, handler in before.items():
            signal.signal(stop, handler)
