"""What a model costs on the pretend GPU."""

import resource
import statistics
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks import packs
from benchmarks.measure import Result, figure
from benchmarks.subjects import libraries

EIGHT_BILLION = {
    "num_hidden_layers": 32,
    "hidden_size": 4096,
    "intermediate_size": 14336,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "vocab_size": 128256,
}


def measure(scratch: Path) -> Iterator[Result]:
    def recorded(size: str) -> list[float]:
        (root := scratch / size).mkdir()
        packs.command(root, "init", "--new", "pack")
        child = packs.module(__name__, size)
        printed = packs.command(root, "record", "--pretend", "H100", "--", *child)
        return [*map(float, printed.splitlines()[-1].split())]

    seconds, *_ = recorded("small")
    yield figure("a request of two layers: a prefill and two steps", seconds, "s", 0.5)
    _, billions, gigabytes = recorded("large")
    yield figure(f"peak memory, {billions:.1f} billion parameters", gigabytes, "GB", 4)


if __name__ == "__main__":
    is_large, times, script = sys.argv[1] == "large", [], libraries.example("gemma")
    model = script["load"]("llama", **EIGHT_BILLION if is_large else {})
    for number in range(3 if is_large else 20):
        start = time.perf_counter()
        script["request"](model, 1 + number % 8, 1 + number * 397 % 2048)
        times.append(time.perf_counter() - start)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    print(statistics.median(times), model.num_parameters() / 1e9, peak / 1e9)
