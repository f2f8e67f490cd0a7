"""The libraries that get a pack. `python -m benchmarks.subjects.libraries NAME` runs one's sweep.

With `NAME new` it times the first step at sizes that the sweep did not name.
With `liger jobs 1 8` it runs every job for one rank, and for one of eight.
The word `unseen` leaves out the families in SHOWN, and `pack` activates the pack first.
BENCHMARK_SHARE=2/8 takes one share of the steps.
"""

import importlib
import json
import os
import random
import runpy
import sys
import time
from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import nullcontext
from functools import partial
from itertools import islice, product
from typing import Any, TypeVar

import tilebuild
from benchmarks.packs import REPOSITORY
from benchmarks.subjects.operators import Step, fixed, leaf, liger

NAMES = os.environ.get("BENCHMARK_LIBRARIES", "liger,rows,gemma").split(",")
EXAMPLES = {"liger": "liger_pack", "gemma": "model_pack"}
WARMING = {"liger": 2, "rows": 2, "gemma": 1}  # how many first steps are not counted
SHOWN = "llama", "gemma3_text", "qwen3"  # the families that `widen` and `tune` get to see
SEEN, UNSEEN = [(1024, 512)], [(4096, 2048), (6144, 3072)]  # of the heavy kernels
T = TypeVar("T")
ROWS, COLUMNS = range(1, 16385), range(1, 32769)


def example(name: str, as_script: bool = False, file: str = "sweep.py") -> dict[str, Any]:
    path = REPOSITORY / "examples" / EXAMPLES[name] / file
    return runpy.run_path(str(path), run_name="__main__" if as_script else None)


def softmax(rows: int, columns: int) -> None:
    liger("softmax", "Softmax", leaf(rows, columns))


def sparsemax(rows: int, columns: int) -> None:
    liger("sparsemax", "Sparsemax", leaf(rows, columns), -1)


def group_norm(batch: int, channels: int, size: int) -> None:
    tensors = leaf(batch, channels, size), leaf(channels), leaf(channels)
    liger("group_norm", "GroupNorm", *tensors, channels, 32, 1e-6)


def heavy_steps(sizes: Iterable[tuple[int, int]]) -> Iterator[tuple[str, Step]]:
    """For each size of a square matrix, with a length of a sequence."""
    import torch

    heavy, ops = map(importlib.import_module, ("benchmarks.subjects.heavy", "tilegym.ops"))

    def on_this_stream(function: Callable[..., None], *arrays: Any) -> Step:
        return lambda: function(torch.cuda.current_stream(), *arrays)

    for size, length in sizes:
        matrices = [fixed(size, size, dtype="float16") for _ in range(3)]
        heads = [fixed(4, 16, length, 128, dtype="float16") for _ in range(4)]
        yield f"GEMM, {size} cubed", on_this_stream(heavy.multiply, *matrices)
        yield (
            f"attention, {length} tokens",
            on_this_stream(heavy.attend, *(x.flatten(0, 1) for x in heads)),
        )
        yield f"TileGym's fmha, {length} tokens", partial(ops.fmha, *heads[:3])


def jobs(ranks: Iterable[int] = (1,), without: Container[str] = ()) -> Iterator[Step]:
    """Each family in each way. Those that `widen` did not see come first."""
    os.environ["LIGER_KERNEL_IMPL"] = "cutile"
    own = example("liger", file="jobs.py")
    families = sorted((x for x in own["FAMILIES"] if x not in without), key=SHOWN.__contains__)
    for number, (count, way, family) in share(enumerate(product(ranks, own["WAYS"], families))):
        shape = ((2, 512), (3, 333), (1, 2048), (4, 200), (1, 777))[number % 5]
        yield partial(own["step"], own["model_for"](family, way, count), way, *shape)


def share(items: Iterable[T]) -> Iterator[T]:
    index, count = map(int, os.environ.get("BENCHMARK_SHARE", "0/1").split("/"))
    return islice(items, index, None, count)


def sweep(name: str) -> None:
    if name in EXAMPLES:
        example(name, as_script=True)
    elif name == "heavy":
        for _, step in heavy_steps(SEEN):
            step()
    else:
        tilebuild.sweep(softmax, rows=ROWS, columns=COLUMNS)
        tilebuild.sweep(sparsemax, rows=ROWS, columns=COLUMNS[:8192])
        sizes = {"batch": range(1, 33), "channels": range(32, 1281, 32), "size": range(1, 4097)}
        tilebuild.sweep(group_norm, **sizes)


def new_steps(name: str, count: int = 6) -> Iterable[Step]:
    draw = partial(random.Random(1).randint, 1)

    def rows(count: int, columns: int, channels: int) -> None:
        softmax(count, columns)
        sparsemax(count, columns // 4 + 1)
        group_norm(4, 32 * channels, columns // 8 + 1)

    if name == "liger":
        # One step of each family except Gemma 2, whose softcap Liger's fused loss refuses.
        return islice(jobs(without=["gemma2"]), 7)
    if name == "heavy":
        return (step for _, step in heavy_steps(UNSEEN))
    if name == "rows":
        return share([partial(rows, draw(2048), draw(32767), draw(40)) for _ in range(2 * count)])
    own = example(name)
    loaded = own["load"]("gemma")
    return [partial(own["request"], loaded, draw(8), draw(2048)) for _ in range(count)]


def lift_compiler_timeouts() -> None:
    """TileGym gives the compiler 5 s in a search. A candidate that needs longer would never
    reach the JIT's disk cache, and on a busy machine every candidate does."""
    vars(importlib.import_module("cuda.tile"))["compiler_timeout"] = nullcontext


def outcome_of(job: Step) -> str:
    before = tilebuild.stats()
    try:
        is_finite = bool(job().isfinite())  # type: ignore[attr-defined]
    except tilebuild.NoVariantError as error:
        print(error, file=sys.stderr)
        return "missed"
    except (TypeError, ValueError, RuntimeError, AssertionError) as error:
        print(error, file=sys.stderr)
        return "refused by the library"
    grown = (key for key, count in tilebuild.stats().items() if count > before[key])
    return " and ".join(grown) if is_finite else "not finite"


def _seconds(step: Step) -> float:
    import torch

    torch.cuda.synchronize()
    start = time.perf_counter()
    step()
    torch.cuda.synchronize()
    return time.perf_counter() - start


if __name__ == "__main__":
    library, *wanted = sys.argv[1:]
    del sys.argv[1:]
    if "pack" in wanted:
        importlib.import_module(f"{library}_pack")
    lift_compiler_timeouts()
    if "jobs" in wanted:
        chosen = jobs([int(x) for x in wanted if x.isdigit()], SHOWN * ("unseen" in wanted))
        print(json.dumps(Counter(map(outcome_of, chosen))))
    elif "new" in wanted:
        print(json.dumps([*map(_seconds, new_steps(library))][WARMING.get(library, 0) :]))
    else:
        sweep(library)
