"""The commands that `whole` watches: `python -m benchmarks.subjects.whole_commands NAME`.

LIGER_SOURCE names Liger's unpacked source distribution, which has its tests.
"""

import importlib
import os
import re
import runpy
import sys
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import tilebuild
from benchmarks.subjects.libraries import share
from benchmarks.subjects.operators import MODELS, Step, fixed, leaf, liger, liger_steps

DTYPES = "bfloat16", "float16", "float32"
WITH_STEPS = """cross_entropy dyt fused_add_rms_norm geglu group_norm jsd kl_div layer_norm
poly_norm qwen2vl_mrope rms_norm rope softmax sparsemax swiglu"""  # in `operators.liger_steps`
THE_REST = """fused_linear_cross_entropy fused_linear_jsd fused_linear_scaled_cross_entropy
grpo_loss llama4_rope multi_token_attention tiled_mlp"""
WIDEST = 8192  # hidden size; wider tiles take the longest to compile
VOCABULARIES = 32000, 50257, 128256, 151936, 152064, 262144

# The edits to the script, from its guesses to what public models have. The first pattern that
# matches STEP.SIZE counts, and a step with no values is left out.
NARROWER: dict[str, Sequence[int]] = {
    # Other steps launch the same kernels.
    r"(entropy_[23]|attention_2|_mul)\.|triton_grpo|_text_|_dispatch": (),
    r"4_rope\.columns": (64,),  # pairs
    r"rope\.columns": (128, 256),
    r"[mr]_rope\.depth|4_rope\.k_rows": (1, 2, 4, 8),  # key heads
    r"rope\.group": (1, 2, 4, 6, 7, 8),  # query heads for each
    r"4_rope\.rows": (40,),
    r"cos_batch|\.length": (3,),
    r"(liger_cross_entropy|grpo_loss|liger_jsd|div_loss)\.columns": VOCABULARIES,
    r"(entropy|jsd)\.\w*weight_rows": VOCABULARIES,
    r"ids_columns": range(64, 4097, 64),
    r"mul_2\.columns": range(2048, 32769, 256),
    r"group_norm\.columns": range(256, 4097, 32),
    r"num_channels": (128, 256, 512, 1024),
    r"attention\.rows": range(128, 2049, 128),
    r"\.columns": range(1024, WIDEST + 1, 128),
}


def tests_of(names: str = f"{WITH_STEPS} {THE_REST}") -> list[str]:
    """Arguments for pytest. The tests of several ranks would wait for more GPUs, and those of
    experts spend minutes in Triton's autotuner."""
    root = Path(os.environ["LIGER_SOURCE"], "test")
    folders = root / "transformers", root / "cutile"
    files = sorted(
        x for at in folders for name in names.split() for x in at.glob(f"test_{name}*.py")
    )
    # The installed Liger is tested, and not the source beside the tests.
    options = "-oaddopts=", "-opythonpath=.", "-olog_cli=false"
    return ["-q", "--tb=no", "-k", "not dtensor and not mixtralexperts", *options, *map(str, files)]


def pytest_runtest_setup() -> None:
    """As a plugin of pytest, this gives a test the same numbers whatever ran before it."""
    importlib.import_module("torch").manual_seed(0)


def tests() -> None:
    """Some run Triton's kernel first, which the pretend GPU would refuse, so those are skipped."""
    with mock.patch("triton.runtime.jit.KernelInterface.__getitem__"):
        importlib.import_module("pytest").main(tests_of())


def steps(model: str, tokens: int, dtype: str) -> Iterator[Step]:
    """With two more, for kernels that no test of Liger's launches on these cards."""
    hidden, *_, words = MODELS[model]
    new, frozen = partial(leaf, dtype=dtype), partial(fixed, dtype=dtype)
    yield from liger_steps(model, tokens, dtype)
    yield lambda: liger(
        "layer_norm", "LayerNorm", new(tokens, hidden), frozen(hidden), frozen(hidden), 1e-6
    )
    heads = (make(rows, hidden) for make in (new, frozen) for rows in (tokens // 16, words))
    yield lambda: liger("fused_linear_jsd", "FusedLinearJSD", *heads)


def seen() -> None:
    """What `widen` gets to see."""
    importlib.import_module("pytest").main(tests_of(THE_REST))
    for dtype in DTYPES:
        for step in steps("Qwen2.5 7B", 512, dtype):
            step()


def sweep() -> None:
    """The script that `widen` wrote, with the edits."""

    def narrowed(step: Any, sweep: Any = tilebuild.sweep, /, **domains: Any) -> None:
        for name, domain in domains.items():
            where = f"{step.__name__}.{name}"
            found = (values for pattern, values in NARROWER.items() if re.search(pattern, where))
            domains[name] = next(found, domain)
        if all(domains.values()):
            sweep(step, **domains)

    with mock.patch("tilebuild.sweep", narrowed):
        runpy.run_path("sweep.py", run_name="__main__")


def models() -> None:
    """Each operator at the sizes of public models, which take turns with the dtypes."""
    for number, model in share(enumerate(name for name in MODELS if MODELS[name][0] <= WIDEST)):
        for step in steps(model, 2048, DTYPES[number % 3]):
            step()


if __name__ == "__main__":
    {"tests": tests, "seen": seen, "sweep": sweep, "models": models}[sys.argv.pop()]()
