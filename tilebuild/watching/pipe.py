"""The pipe that carries events from the watched processes to the command that watches them."""

import base64
import errno
import fcntl
import os
import pickle
from collections.abc import Iterator
from contextlib import suppress

from tilebuild.watching.events import Event

_END = b"-\n"


def send(pipe: str, event: Event) -> None:
    """At once, since the process may crash. A pipe needs no disk space, so nothing is dropped."""
    # The first newline ends whatever a process that was killed while writing has left.
    line = b"\n" + base64.b64encode(pickle.dumps(event)) + b"\n"
    with suppress(FileNotFoundError, BrokenPipeError):  # this process has outlived the command
        try:
            descriptor = os.open(pipe, os.O_WRONLY | os.O_NONBLOCK)
        except OSError as error:
            if error.errno == errno.ENXIO:  # nobody reads any more
                return
            raise
        os.set_blocking(descriptor, True)
        with open(descriptor, "wb") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            try:
                file.write(line)
                file.flush()
            finally:
                fcntl.flock(file, fcntl.LOCK_UN)  # a fork may hold a copy of the descriptor


def receive(descriptor: int) -> Iterator[Event]:
    """Events from the pipe, until `finish` is called."""
    with open(descriptor, "rb", closefd=False) as file:
        for line in iter(file.readline, _END):
            with suppress(ValueError, EOFError, pickle.UnpicklingError):  # empty, or cut short
                yield pickle.loads(base64.b64decode(line))


def finish(descriptor: int) -> None:
    os.write(descriptor, b"\n" + _END)
