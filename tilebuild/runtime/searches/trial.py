"""Runs a search's candidate once in another process, which is the only way to stop a deadlock.

The other process reaches the arguments through CUDA's IPC. Where that cannot be, as for a list or
for virtual memory, nothing is tried, and the search runs the candidate itself. cuda-tile does both.
"""

import atexit
import ctypes
import os
import pickle
import select
import subprocess
import sys
import threading
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

from tilebuild.bundle.facts import ArrayFacts, Call
from tilebuild.bundle.model import Variant, leaves
from tilebuild.errors import DriverError
from tilebuild.runtime import driver, programs
from tilebuild.runtime.arguments.reading import Reading
from tilebuild.runtime.dispatch import warn_once
from tilebuild.runtime.searches.timing import timeout

_START = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"
_START_SECONDS = 60

_lock = threading.Lock()
_child: "subprocess.Popen[bytes] | None" = None


class _Job(NamedTuple):
    device: int
    image: bytes
    symbol: str
    grid: tuple[int, ...]
    words: list[int]  # one for each parameter; an address is relative to its allocation
    memory: dict[int, bytes]  # by the index of an address among those, its allocation's handle


def run(
    image: bytes,
    variant: Variant,
    call: Call,
    reading: Reading,
    grid: tuple[int, ...],
    stream: int,
    limit: float,
) -> None:
    """Raises if the kernel fails, or runs for more than `limit` seconds."""
    with driver.context(call.device, stream):
        found = _arguments(variant, call, memoryview(reading[1]).cast("q").tolist())
        if not found or getattr(sys, "frozen", False) or driver.call("cuStreamIsCapturing", stream):
            return
        driver.call("cuStreamSynchronize", stream)
    with _lock:
        try:
            failure = _ask(_Job(call.device, image, variant.symbol, grid, *found), _START_SECONDS)
        except (OSError, EOFError):
            _stop()
            failure = "it did not start"
        if failure:
            message = (
                "single_run_timeout_sec cannot stop a candidate that never ends, since no second "
                f"process could run it: {failure}. Take such candidates out of the search."
            )
            return warn_once("", "trial", message)
        try:
            failure = _ask(None, limit)
        except (OSError, EOFError) as error:
            _stop()
            raise timeout(limit) if isinstance(error, TimeoutError) else error from None
        if failure:
            _stop()  # its context is of no more use
            raise DriverError(failure)


def _arguments(
    variant: Variant, call: Call, values: list[int]
) -> tuple[list[int], dict[int, bytes]] | None:
    if any(isinstance(x, ArrayFacts) and (x.is_list or x.empty) for x in leaves(call.args)):
        return None
    (words, addresses), memory = programs.words_of(variant, call, values), dict[int, bytes]()
    for index in addresses:
        try:
            base = int(driver.call("cuMemGetAddressRange", words[index]))
            handle = driver.call("cuIpcGetMemHandle", base)
        except (DriverError, RuntimeError):
            return None
        memory[index] = ctypes.string_at(handle.getPtr(), 64)
        words[index] -= base
    return words, memory


def _ask(message: _Job | None, seconds: float) -> str:
    global _child
    if _child is None:
        # -S skips .pth files and sitecustomize, so the child activates and records nothing. An
        # editable install relies on a .pth file, so the child is also told where tilebuild is.
        path = *map(os.path.abspath, sys.path), str(Path(__file__).parents[3])
        command = [sys.executable, "-S", "-c", _START, *path]
        _child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    assert _child.stdin and _child.stdout
    pickle.dump(message, _child.stdin)
    _child.stdin.flush()
    poll = select.poll()
    poll.register(_child.stdout, select.POLLIN)
    if not poll.poll(1000 * seconds):
        raise TimeoutError
    return str(pickle.load(_child.stdout))


@atexit.register
def _stop() -> None:
    global _child
    child, _child = _child, None
    if child:
        child.kill()
        child.communicate()


def _forget() -> None:
    global _child
    _child = None


os.register_at_fork(after_in_child=_forget)


def serve() -> None:
    """In the other process. It answers each job when it is ready, and again when it has run."""
    questions, answers = os.fdopen(0, "rb"), os.fdopen(1, "wb")

    def answer(failure: str) -> None:
        pickle.dump(failure, answers)
        answers.flush()

    while questions.peek(1):
        job: _Job = pickle.load(questions)
        try:
            with ExitStack() as stack:
                function, words = _prepared(job, stack)
                answer("")
                pickle.load(questions)
                driver.launch(function, job.grid, words)
                driver.call("cuCtxSynchronize")
            answer("")
        except DriverError as error:
            answer(str(error))


def _prepared(job: _Job, stack: ExitStack) -> tuple[Any, list[int]]:
    call, bases = driver.call, dict[bytes, int]()
    stack.enter_context(driver.context(job.device))
    library = call("cuLibraryLoadData", job.image, None, None, 0, None, None, 0)
    stack.callback(call, "cuLibraryUnload", library)
    words = [*job.words]
    for index, data in job.memory.items():
        if data not in bases:
            handle = driver.api().CUipcMemHandle()
            ctypes.memmove(handle.getPtr(), data, len(data))
            bases[data] = int(call("cuIpcOpenMemHandle", handle, 1))
            stack.callback(call, "cuIpcCloseMemHandle", bases[data])
        words[index] += bases[data]
    kernel = call("cuLibraryGetKernel", library, job.symbol.encode())
    return call("cuKernelGetFunction", kernel), words
