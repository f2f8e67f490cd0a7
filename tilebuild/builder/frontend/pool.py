"""Starts front-end workers as they are needed, and calls them."""

import os
import pickle
import select
import subprocess
import sys
import threading
from contextlib import ExitStack, suppress
from typing import Any, NamedTuple

from tilebuild.builder.children.processes import Children
from tilebuild.builder.compile.toolchain import TimedOut
from tilebuild.builder.frontend.messages import Gpu, SourceTree
from tilebuild.errors import ConfigError
from tilebuild.pretend.cards import Card, card_named
from tilebuild.spec.place import Place

_START = """
import sys
sys.path[:], sys.argv[1:] = sys.argv[1:], []
from tilebuild.builder.frontend.worker import main
main()
"""
_IMPORT_TIMEOUT = 600
_LEAST_TIMEOUT = 60  # a fresh worker's first answer waits for cuda-tile's own imports
_ASK_CARD = """
import sys
sys.path[:] = sys.argv[1:]
from tilebuild.pretend.cards import real_card
print(real_card(0).key)
"""


class _Worker(NamedTuple):
    gpu: Gpu
    stack: ExitStack  # closing it kills the process
    process: "subprocess.Popen[bytes]"


class Frontend:
    def __init__(self, sources: SourceTree, children: Children, most: int) -> None:
        self._sources, self._children = sources, children
        self._slots, self._lock = threading.Semaphore(most), threading.Lock()
        self._idle: list[_Worker] = []
        self.asked: set[str] = set()  # what any code has asked about its GPU; see Machine

    def call(self, gpu: Gpu, function: str, *args: Any, timeout: float = _IMPORT_TIMEOUT) -> Any:
        """Run a method of worker.Worker, and raise what it raises."""
        with self._slots:
            worker = self._take(gpu) or self._start(gpu)
            # Leaving this block kills the worker, unless it has answered and is idle again.
            with worker.stack:
                answer = self._ask(worker.process, function, args, max(timeout, _LEAST_TIMEOUT))
                with self._lock:
                    self._idle.append(worker._replace(stack=worker.stack.pop_all()))
        if isinstance(answer, Exception):
            raise answer
        return answer

    def real_card(self) -> Card | None:
        """This machine's first GPU. Another process asks, so that this one may fork."""
        command = [sys.executable, "-c", _ASK_CARD, *map(os.path.abspath, sys.path)]
        with suppress(subprocess.TimeoutExpired):
            status, output = self._children.run(command, _LEAST_TIMEOUT)
            return None if status else card_named(output.strip(), Place("this machine"))
        return None

    def close(self) -> None:
        while self._idle:
            self._idle.pop().stack.close()

    def _take(self, gpu: Gpu) -> _Worker | None:
        """An idle worker for this GPU. One for another GPU makes room for it."""
        with self._lock:
            self._idle.sort(key=lambda worker: worker.gpu == gpu)
            worker = self._idle.pop() if self._idle else None
        if worker and worker.gpu != gpu:
            worker.stack.close()
            return None
        return worker

    def _start(self, gpu: Gpu) -> _Worker:
        # cuda-tile's variables can change the code that it generates.
        environment = {k: v for k, v in os.environ.items() if not k.startswith("CUDA_TILE_")}
        command = [sys.executable, "-B", "-c", _START, *map(os.path.abspath, sys.path)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with ExitStack() as stack:
            child = stack.enter_context(
                self._children.start(command, env={**environment, "PYTHONHASHSEED": "0"}, **pipes)
            )
            try:
                error = self._ask(child, "load", (self._sources, gpu), _IMPORT_TIMEOUT)
            except TimedOut:
                error = ConfigError(f"importing the kernel modules took over {_IMPORT_TIMEOUT} s")
            if error:
                raise error
            return _Worker(gpu, stack.pop_all(), child)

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
            answer, asked = pickle.load(child.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            self._children.check()
            raise ConfigError(
                f"the process that imports {', '.join(self._sources.modules)} died with status "
                f"{child.wait()}. Importing a kernel module must not end the process."
            ) from None
        self.asked |= asked
        return answer
