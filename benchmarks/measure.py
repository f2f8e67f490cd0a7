"""Interleaved sampling, and how a comparison is reported."""

import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

NO_PEER = "the limit"


@dataclass(frozen=True)
class Result:
    """Medians, and the quartiles of the ratio ours / peer over the rounds."""

    what: str
    beside: str
    unit: str
    ours: float
    peer: float
    ratio: float
    quartiles: tuple[float, float]
    at_most: float | None  # the target for the ratio

    def __str__(self) -> str:
        low, high = self.quartiles
        if self.beside == NO_PEER and self.at_most is None:
            return f"{self.what:58} {self.ours:9.4g} {self.unit}"
        text = (
            f"{self.what:58} {self.ours:9.4g} {self.unit:2} | {self.beside:24} {self.peer:9.4g} | "
            f"{self.ratio:.3f} ({low:.3f}-{high:.3f})"
        )
        if 0 < self.ratio < 0.6:
            text += f" = 1/{1 / self.ratio:.1f}"
        if self.at_most is not None:
            text += (
                f"  target {self.at_most:.3g}: {'met' if self.ratio <= self.at_most else 'MISSED'}"
            )
        return text


def compare(
    what: str,
    beside: str,
    unit: str,
    ours: Sequence[float],
    peer: Sequence[float],
    at_most: float | None = None,
) -> Result:
    ratios = [a / b for a, b in zip(ours, peer, strict=True)]
    low, ratio, high = (
        statistics.quantiles(ratios, method="inclusive") if ratios[1:] else ratios * 3
    )
    medians = statistics.median(ours), statistics.median(peer)
    return Result(what, beside, unit, *medians, ratio, (low, high), at_most)


def figure(what: str, value: float, unit: str, limit: float | None = None) -> Result:
    """One that has no peer."""
    return compare(what, NO_PEER, unit, [value], [limit or 1], limit and 1)


def interleave(
    runs: Mapping[Any, Callable[[], float]], rounds: int, warm_ups: int = 1
) -> dict[Any, list[float]]:
    """Each round runs them all, starting one further on, so drift and order favour none."""
    names = list(runs)
    samples: dict[Any, list[float]] = {name: [] for name in names}
    for number in range(warm_ups + rounds):
        start = number % len(names)
        for name in names[start:] + names[:start]:
            samples[name].append(runs[name]())
    return {name: values[warm_ups:] for name, values in samples.items()}


def host_time(
    launch: Callable[..., None],
    stream: Any,
    kernel: Any,
    calls: Sequence[tuple[Any, ...]],
    before: Callable[[], object] = object,
) -> Callable[[], float]:
    """Microseconds a launch, over one launch for each of `calls`."""

    def run() -> float:
        before()
        start = time.perf_counter()
        for args in calls:
            launch(stream, (1,), kernel, args)
        return (time.perf_counter() - start) / len(calls) * 1e6

    return run


def gpu_time(call: Callable[[], object], repeats: int = 10) -> Callable[[], float]:
    """Microseconds a call on the GPU, replayed from a CUDA graph so that the host plays no part."""
    import torch

    call()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        for _ in range(repeats):
            call()
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))

    # The graph does not keep its arrays alive, and `call` does.
    def run(_: object = call) -> float:
        start.record()
        graph.replay()
        end.record()
        end.synchronize()
        return float(start.elapsed_time(end)) * 1000 / repeats

    return run
