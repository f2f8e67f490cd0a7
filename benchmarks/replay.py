"""Catches a library's launches, to run each again from a pack and under the JIT."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any
from unittest import mock

import cuda.tile as ct
import torch

from benchmarks.measure import gpu_time, interleave


class Launch:
    def __init__(self, grid: Any, kernel: Any, args: tuple[Any, ...]) -> None:
        self.grid, self.kernel, self.args = grid, kernel, args
        self.name = kernel._pyfunc.__name__
        self._before = [tensor.untyped_storage().clone() for tensor in tensors_in(args)]

    def run(self, launch: Callable[..., None]) -> None:
        launch(torch.cuda.current_stream(), self.grid, self.kernel, self.args)

    def results(self, launch: Callable[..., None]) -> list[Any]:
        """The arrays after one run on what they held when the library launched."""
        for tensor, before in zip(tensors_in(self.args), self._before, strict=True):
            tensor.untyped_storage().copy_(before)
        self.run(launch)
        return [tensor.clone() for tensor in tensors_in(self.args)]

    def times(self, *launches: Callable[..., None]) -> list[float]:
        """The least microseconds of each."""
        # A graph cannot capture a list argument.
        timer = _stream_time if any(type(arg) is list for arg in self.args) else gpu_time
        timers = {launch: timer(partial(self.run, launch)) for launch in launches}
        return [min(samples) for samples in interleave(timers, 9).values()]


def _stream_time(call: Callable[[], object], repeats: int = 10) -> Callable[[], float]:
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))

    def run() -> float:
        torch.cuda._sleep(10**6)  # so that the host gets ahead
        start.record()
        for _ in range(repeats):
            call()
        end.record()
        end.synchronize()
        return float(start.elapsed_time(end)) * 1000 / repeats

    return run


def caught(call: Callable[[], object]) -> list[Launch]:
    """Those of distinct kernels, values and shapes."""
    launch, found = ct.launch, dict[object, Launch]()

    def catch(stream: Any, grid: Any, kernel: Any, args: Any, **options: Any) -> None:
        key = (
            kernel._pyfunc,
            str([getattr(arg, "shape", arg) for arg in args if type(arg) is not list]),
        )
        if key not in found:
            found[key] = Launch(grid, kernel, args)
        launch(stream, grid, kernel, args, **options)

    with mock.patch("cuda.tile.launch", catch):
        call()
    return [*found.values()]


def tensors_in(value: Any) -> Iterator[Any]:
    if isinstance(value, torch.Tensor):
        yield value.detach()
    elif isinstance(value, tuple | list):
        for item in value:
            yield from tensors_in(item)


def difference(results: Any, expected: Any) -> float:
    """The largest, as a share of its array's largest magnitude. 0 is equality, NaNs included."""
    worst = 0.0
    for ours, theirs in zip(tensors_in(results), tensors_in(expected), strict=True):
        ours, theirs = ours.float(), theirs.float()
        unequal = (ours != theirs) & ~(ours.isnan() & theirs.isnan())
        if unequal.any():
            scale = theirs.nan_to_num(0, 0, 0).abs().max().clamp(min=1e-30)
            worst = max(
                worst, float(((ours - theirs)[unequal].abs().max() / scale).nan_to_num(math.inf))
            )
    return worst


def poison_free_memory() -> None:
    """So that a kernel which reads past its arrays meets NaN."""
    torch.cuda.empty_cache()
    blocks = [
        torch.empty(size, dtype=torch.uint8, device="cuda") for size in [1 << 29] + [1 << 19] * 64
    ]
    for block in blocks:
        block.fill_(255)
