"""What a model costs on the pretend GPU."""

import resource
import statistics
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks import packs, workloads
from benchmarks.measure import Result, compare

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
    yield compare(
        "a request of two layers: a prefill and two steps", "the limit", "s", [seconds], [0.5], 1
    )
    _, billions, gigabytes = recorded("large")
    yield compare(
        f"peak memory, {billions:.1f} billion parameters", "the limit", "GB", [gigabytes], [4], 1
    )


if __name__ == "__main__":
    is_large, times = sys.argv[1] == "large", []
    model = workloads.models()["load"]("llama", **EIGHT_BILLION if is_large else {})
    for shape in workloads.named("llama").new_shapes(3 if is_large else 20):
        start = time.perf_counter()
        workloads.models()["request"](model, *shape)
        times.append(time.perf_counter() - start)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    print(statistics.median(times), model.num_parameters() / 1e9, peak / 1e9)
