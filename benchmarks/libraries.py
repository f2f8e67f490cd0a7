"""The libraries that get a pack. `python -m benchmarks.libraries NAME` runs one's sweep, and
`python -m benchmarks.libraries NAME new` times its first step at sizes that the sweep did not name.
One more word, `pack`, activates its pack first.
"""

import importlib
import json
import os
import random
import runpy
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any

import tilebuild
from benchmarks.packs import REPOSITORY

NAMES = os.environ.get("BENCHMARK_LIBRARIES", "liger,rows,gemm,gemma").split(",")
EXAMPLES = {"liger": "liger_pack", "gemma": "model_pack"}
# The hidden and inner sizes, query and key heads, head size and vocabulary of public models.
MODELS = {
    "Llama 2 7B": (4096, 11008, 32, 32, 128, 32000),
    "Llama 3 8B": (4096, 14336, 32, 8, 128, 128256),
    "Llama 3.2 1B": (2048, 8192, 32, 8, 64, 128256),
    "Mistral 7B": (4096, 14336, 32, 8, 128, 32000),
    "Qwen2.5 7B": (3584, 18944, 28, 4, 128, 152064),
    "Gemma 2 9B": (3584, 14336, 16, 8, 256, 256000),
    "LLaMA 33B": (6656, 17920, 52, 52, 128, 32000),
    "Llama 2 13B": (5120, 13824, 40, 40, 128, 32000),
    "Llama 3 70B": (8192, 28672, 64, 8, 128, 128256),
    "Llama 3.2 3B": (3072, 8192, 24, 8, 128, 128256),
    "Qwen2.5 0.5B": (896, 4864, 14, 2, 64, 151936),
    "Qwen2.5 1.5B": (1536, 8960, 12, 2, 128, 151936),
    "Qwen2.5 32B": (5120, 27648, 40, 8, 128, 152064),
    "Qwen3 0.6B": (1024, 3072, 16, 8, 128, 151936),
    "Qwen3 4B": (2560, 9728, 32, 8, 128, 151936),
    "Gemma 2 2B": (2304, 9216, 8, 4, 256, 256000),
    "Gemma 3 1B": (1152, 6912, 4, 1, 256, 262144),
    "Gemma 3 27B": (5376, 21504, 32, 16, 128, 262208),
    "Phi-3 mini": (3072, 8192, 32, 32, 96, 32064),
    "Phi-4": (5120, 17920, 40, 10, 128, 100352),
    "SmolLM2 135M": (576, 1536, 9, 3, 64, 49152),
    "Yi 34B": (7168, 20480, 56, 8, 128, 64000),
}
WARMING = {"liger": 6, "rows": 2, "gemm": 1, "gemma": 1}  # how many first steps are not counted
ROWS, COLUMNS, GEMM_ROWS = range(1, 16385), range(1, 32769), range(1, 16385)


def example(name: str, as_script: bool = False) -> dict[str, Any]:
    path = REPOSITORY / "examples" / EXAMPLES[name] / "sweep.py"
    return runpy.run_path(str(path), run_name="__main__" if as_script else None)


def _leaf(*shape: int) -> Any:
    import torch

    return torch.randn(shape, device="cuda", dtype=torch.bfloat16, requires_grad=True)


def _both_ways(module: str, function: str, *args: Any) -> None:
    operators = importlib.import_module(f"liger_kernel.ops.cutile.ops.{module}")
    output = getattr(operators, function).apply(*args)
    output.backward(_leaf(*output.shape).detach())


def softmax(rows: int, columns: int) -> None:
    _both_ways("softmax", "LigerSoftmaxFunction", _leaf(rows, columns))


def sparsemax(rows: int, columns: int) -> None:
    _both_ways("sparsemax", "LigerSparsemaxFunction", _leaf(rows, columns), -1)


def group_norm(batch: int, channels: int, size: int) -> None:
    tensors = _leaf(batch, channels, size), _leaf(channels), _leaf(channels)
    _both_ways("group_norm", "LigerGroupNormFunction", *tensors, channels, 32, 1e-6)


def gemm(rows: int) -> None:
    """`flashinfer_gemm` is a package of FlashInfer's mm_bf16_cutile.py and _tune_select.py."""
    mm = importlib.import_module("flashinfer_gemm.mm_bf16_cutile").mm_bf16_cutile
    a, weight, out = (_leaf(n, 4096).detach() for n in (rows, 4096, rows))
    mm(a, weight.T, out)


def sweep(name: str) -> None:
    if name in EXAMPLES:
        example(name, as_script=True)
    elif name == "gemm":
        tilebuild.sweep(gemm, rows=GEMM_ROWS)
    else:
        tilebuild.sweep(softmax, rows=ROWS, columns=COLUMNS)
        tilebuild.sweep(sparsemax, rows=ROWS, columns=COLUMNS[:8192])
        sizes = {"batch": range(1, 33), "channels": range(32, 1281, 32), "size": range(1, 4097)}
        tilebuild.sweep(group_norm, **sizes)


def new_steps(name: str, count: int = 6) -> Sequence[Callable[[], object]]:
    draw, own = partial(random.Random(1).randint, 1), example(name) if name in EXAMPLES else {}

    def model(tokens: int, *sizes: int) -> None:
        hidden, inner, heads, key_heads, head_dim, vocabulary = sizes
        own["norms"](tokens, hidden)
        own["swiglu"](tokens, inner)
        own["rope"](1, tokens, heads, heads // key_heads, head_dim)
        own["cross_entropy"](tokens, vocabulary)

    def rows(count: int, columns: int, channels: int) -> None:
        softmax(count, columns)
        sparsemax(count, columns // 4 + 1)
        group_norm(4, 32 * channels, columns // 8 + 1)

    if name == "liger":
        tokens = ((512, 1000, 2048, 777)[i % 4] for i in range(len(MODELS)))
        return [partial(model, n, *sizes) for n, sizes in zip(tokens, MODELS.values(), strict=True)]
    if name == "rows":
        return [partial(rows, draw(2048), draw(32767), draw(40)) for _ in range(2 * count)]
    if name == "gemm":
        return [partial(gemm, draw(4096)) for _ in range(2 * count)]
    loaded = own["load"]("gemma")
    return [partial(own["request"], loaded, draw(8), draw(2048)) for _ in range(count)]


def lift_compiler_timeouts() -> None:
    """TileGym gives the compiler 5 s in a search. A candidate that needs longer would never
    reach the JIT's disk cache, and on a busy machine every candidate does."""
    vars(importlib.import_module("cuda.tile"))["compiler_timeout"] = nullcontext


def _seconds(step: Callable[[], object]) -> float:
    import torch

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
    if "new" in wanted:
        print(json.dumps([*map(_seconds, new_steps(library))][WARMING[library] :]))
    else:
        sweep(library)
