"""Runs a command with every Python process in it watched."""

import json
import os
import signal
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from tilebuild.errors import ConfigError
from tilebuild.trace.child import VARIABLE


def watch(
    command: Sequence[str],
    settings: Mapping[str, Any],
    environment: Mapping[str, str] | None = None,
    stdout: int | None = None,
) -> tuple[int, list[dict[str, Any]]]:
    """The command's exit status, as a shell would give it, and the events that it logged."""
    path = filter(None, (str(Path(__file__).with_name("site")), os.environ.get("PYTHONPATH")))
    with tempfile.TemporaryDirectory(prefix="tilebuild-", ignore_cleanup_errors=True) as log:
        added = {
            VARIABLE: json.dumps({**settings, "log": log}),
            "PYTHONPATH": os.pathsep.join(path),
        }
        try:
            child = subprocess.Popen(
                command, env={**os.environ, **added, **(environment or {})}, stdout=stdout
            )
        except OSError as error:
            raise ConfigError(f"cannot run {command[0]}: {error.strerror}") from None
        # A server's warm-up ends with a signal, and what it launched must still be kept. The
        # terminal sends Ctrl-C to the command itself.
        before = {signal.SIGINT: signal.signal(signal.SIGINT, signal.SIG_IGN)}
        for stop in (signal.SIGTERM, signal.SIGHUP):
            before[stop] = signal.signal(stop, lambda number, _: child.send_signal(number))
        try:
            status = child.wait()
        finally:
            for stop, handler in before.items():
                signal.signal(stop, handler)
        events = []
        for file in sorted(Path(log).iterdir()):
            for line in file.read_text().splitlines():
                with suppress(ValueError):  # the last line of a process that was killed
                    events.append(json.loads(line))
    return 128 - status if status < 0 else status, events
