"""Starts front-end workers as they are needed, and calls them."""

import os
import pickle
import select
import subprocess
import sys
import threading
from contextlib import ExitStack
from typing import Any

from tilebuild.builder.children.processes import Children
from tilebuild.builder.compile.toolchain import TimedOut
from tilebuild.builder.frontend.messages import SourceTree
from tilebuild.errors import ConfigError

_START = """
import sys
sys.path[:], sys.argv[1:] = sys.argv[1:], []
from tilebuild.builder.frontend.worker import main
main()
"""
_IMPORT_TIMEOUT = 600
_LEAST_TIMEOUT = 60  # a fresh worker's first answer waits for cuda-tile's own imports


class Frontend:
    def __init__(self, sources: SourceTree, children: Children, most: int) -> None:
        self._sources, self._children = sources, children
        self._slots = threading.Semaphore(most)
        self._idle: list[tuple[ExitStack, subprocess.Popen[bytes]]] = []

    def call(self, function: str, *args: Any, timeout: float = _IMPORT_TIMEOUT) -> Any:
        """Run a method of worker.Worker, and raise what it raises."""
        with self._slots:
            try:
                stack, child = self._idle.pop()
            except IndexError:
                stack, child = self._start()
            with stack:  # which kills the worker, unless it answers
                answer = self._ask(child, function, args, max(timeout, _LEAST_TIMEOUT))
                self._idle.append((stack.pop_all(), child))
        if isinstance(answer, Exception):
            raise answer
        return answer

    def close(self) -> None:
        while self._idle:
            self._idle.pop()[0].close()

    def _start(self) -> tuple[ExitStack, "subprocess.Popen[bytes]"]:
        # cuda-tile's variables can change the code that it generates.
        environment = {k: v for k, v in os.environ.items() if not k.startswith("CUDA_TILE_")}
        command = [sys.executable, "-B", "-c", _START, *map(os.path.abspath, sys.path)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with ExitStack() as stack:
            child = stack.enter_context(
                self._children.start(command, env={**environment, "PYTHONHASHSEED": "0"}, **pipes)
            )
            try:
                error = self._ask(child, "load", (self._sources,), _IMPORT_TIMEOUT)
            except TimedOut:
                error = ConfigError(f"importing the kernel modules took over {_IMPORT_TIMEOUT} s")
            if error:
                raise error
            return stack.pop_all(), child

    def _ask(
        self, child: "subprocess.Popen[bytes]", function: str, args: Any, timeout: float
    ) -> Any:
        assert child.stdin and child.stdout
        try:
            pickle.dump((function, args), child.stdin)
            child.stdin.flush()
            poll = select.poll()
            poll.register(child.stdout, select.POLLIN)
            if not poll.poll(timeout * 1000):
                raise TimedOut(
                    f"cuda-tile's front end ran for more than {timeout:g} s. Look for an endless "
                    "compile-time loop, or raise `timeout` in tile.toml."
                )
            return pickle.load(child.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            self._children.check()
            raise ConfigError(
                f"the process that imports {', '.join(self._sources.modules)} died with status "
                f"{child.wait()}. Importing a kernel module must neither exit nor need a GPU."
            ) from None
