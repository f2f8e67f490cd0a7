"""The process that launches candidates on a sample. If one hangs or faults, it is replaced."""

import os
import pickle
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tilebuild.comparing.verdicts import DIFFERENT, EQUAL, NOT_COMPARED, Image, has_results, judged
from tilebuild.runtime import driver
from tilebuild.runtime.driver import call
from tilebuild.runtime.searches.timing import Stopwatch, stopwatch
from tilebuild.tuning.samples import Sample

_ALIGNMENT, _FILLING = 256, 0x5A


class Prepared(NamedTuple):
    image: bytes
    symbol: str
    words: list[int]
    addresses: list[int]  # the indices of the words that the sample's arrays give


class Launcher:
    """It holds one sample twice: as it was saved, and as the kernels leave it."""

    def __init__(self, watch: Stopwatch) -> None:
        self._watch, self._file, self._capacity, self._memory = watch, "", 0, ExitStack()

    def time(self, sample: Sample, launches: Sequence[Prepared], rounds: int) -> list[list[float]]:
        def queue(ready: Any, begin: Callable[[], None]) -> None:
            call("cuMemcpyAsync", self._used, self._saved, self._size, 0)
            begin()
            driver.launch(*ready)

        self._load(sample)
        with ExitStack() as stack:
            ready = [partial(queue, self._prepared(x, sample.timed_grid, stack)) for x in launches]
            return self._watch.in_turns(ready, rounds)

    def verdict(self, sample: Sample, ours: Prepared, jits: Prepared, may_round: bool) -> str:
        self._load(sample)
        with ExitStack() as stack:
            own, theirs = (self._prepared(launch, sample.grid, stack) for launch in (ours, jits))
            mine, expected = self._run(own, self._hosts[0]), self._run(theirs, self._hosts[1])
            arrays = [array for array in self._contents.arrays if all(array.shape)]
            if not may_round:
                pairs = zip(mine, expected, strict=True)
                if not all(np.array_equal(a.view("u8"), b.view("u8")) for a, b in pairs):
                    return DIFFERENT
                start = self._run(None, self._hosts[0])
                return EQUAL if has_results(arrays, start, expected) else NOT_COMPARED
            again = (lambda: self._run(None)), (lambda start: self._run(theirs, start=start))
            return judged(arrays, mine, expected, *again, lambda: True)[0]

    def _run(self, ready: Any, host: Any = None, start: Image | None = None) -> Image:
        call("cuMemcpyAsync", self._used, self._saved, self._size, 0)
        for memory, offset in zip(start or (), self._offsets, strict=False):
            call("cuMemcpyHtoD", self._used + offset, memory, memory.size)
        if ready:
            driver.launch(*ready)
        host = np.zeros(self._size, "u1") if host is None else host
        call("cuMemcpyDtoH", host, self._used, self._size)
        return [host[a:b] for a, b in zip(self._offsets, self._offsets[1:], strict=False)]

    def _prepared(
        self, launch: Prepared, grid: tuple[int, ...], stack: ExitStack
    ) -> tuple[Any, tuple[int, ...], list[int]]:
        library = call("cuLibraryLoadData", launch.image, None, None, 0, None, None, 0)
        stack.callback(call, "cuLibraryUnload", library)
        kernel, words = call("cuLibraryGetKernel", library, launch.symbol.encode()), [*launch.words]
        for index, array in zip(launch.addresses, self._contents.arrays, strict=True):
            inside = self._offsets[array.region] + array.offset if all(array.shape) else 0
            words[index] = self._used + inside
        return call("cuKernelGetFunction", kernel), grid, words

    def _load(self, sample: Sample) -> None:
        if sample.file == self._file:
            return
        self._file, self._contents, self._offsets = sample.file, sample.contents(), [0]
        for region in self._contents.regions:
            self._offsets.append(self._offsets[-1] + -(-region.size // _ALIGNMENT) * _ALIGNMENT)
        self._size = max(self._offsets[-1], _ALIGNMENT)
        if self._size > self._capacity:
            self._memory.close()
            self._saved, self._used = (int(call("cuMemAlloc", self._size)) for _ in range(2))
            for address in self._saved, self._used:
                self._memory.callback(call, "cuMemFree", address)
            self._capacity, self._hosts = self._size, [np.zeros(self._size, "u1") for _ in range(2)]
        call("cuMemsetD8Async", self._saved, _FILLING, self._size, 0)
        for region, offset in zip(self._contents.regions, self._offsets, strict=False):
            start, done = self._saved + offset + region.lead, len(region.data)
            call("cuMemcpyHtoD", start, region.data, done)
            while done < region.length:
                call("cuMemcpyAsync", start + done, start, min(done, region.length - done), 0)
                done *= 2


def main() -> None:
    """An error ends the process, since a fault leaves its context of no use."""
    questions, answers, workers = os.fdopen(0, "rb"), os.fdopen(1, "wb"), dict[int, Launcher]()
    with ExitStack() as stack:
        while questions.peek(1):
            method, sample, *args = pickle.load(questions)
            if (device := sample.call.device) not in workers:
                workers[device] = Launcher(stack.enter_context(stopwatch(device, 0)))
            with driver.context(device):
                pickle.dump(getattr(workers[device], method)(sample, *args), answers)
            answers.flush()
