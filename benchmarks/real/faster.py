"""Kernels that `optimize` changed with no GPU, and a slow launch that moves to the JIT's code."""

import importlib
import json
import sys
import threading
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import tilebuild
from benchmarks import packs
from benchmarks.measure import Result, compare, gpu_time, interleave
from benchmarks.real import ranges
from benchmarks.real.library import compared
from benchmarks.subjects import libraries
from benchmarks.subjects.operators import fixed
from tilebuild.cutile import hooks

NAME, ROUNDS = "heavy", 7
TARGETS = {"GEMM": 0.1, "attention": 0.65, "TileGym's fmha": 0.65}
SLOW_TABLE = """layouts = ["packed", "strided"]
[kernel.gemm]
args = { a = "float16[:, :]", b = "float16[:, :]", out = "float16[:, :]" }
"""


def measure(scratch: Path) -> Iterator[Result]:
    root = ranges.pack_of(NAME)

    def times(*pack: str) -> dict[str, list[float]]:
        printed = packs.output(
            packs.module(__name__, *pack), packs.environment(root, compiler=not pack)
        )
        return dict(json.loads(printed.splitlines()[-1]))

    # A process for each side, so that a library's search is the side's own.
    jit, ours = times(), times("pack")
    for what in ours:
        yield compare(what, "the JIT", "us", ours[what], jit[what], TARGETS[what.split(",")[0]])
    report = json.loads(ranges.run(root, "compare", NAME, "--json", words=["new"]))
    yield from compared(NAME, report)
    yield from _moved(scratch)


def _moved(scratch: Path) -> Iterator[Result]:
    import torch

    source = (packs.SUBJECTS / "heavy.py").read_text().replace("128, 256, 64", "128, 64, 64")
    (scratch / "light.py").write_text(source)
    packs.build_for_gpu(packs.write(scratch, "slow", SLOW_TABLE, scratch / "light.py"))
    tilebuild.activate("slow")
    kernels, (a, b, out) = (
        importlib.import_module("slow.kernels"),
        (fixed(4096, 4096, dtype="float16") for _ in range(3)),
    )
    given = 0, (32 * 64,), kernels.gemm, (a.T, b, out)

    def microseconds(launch: object) -> float:
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        out.zero_(), start.record(), launch(*given), end.record(), end.synchronize()  # type: ignore[operator]
        return 1000 * float(start.elapsed_time(end))

    runs = {"ours": partial(microseconds, tilebuild.launch)}
    before = interleave(runs, 3)["ours"]
    for thread in (x for x in threading.enumerate() if x.name == "tilebuild-jit"):
        thread.join()
    us = interleave(runs | {"jit": partial(microseconds, hooks.jit().launch)}, 30)
    runs["ours"]()
    torch.testing.assert_close(out, a.T @ b, atol=0.2, rtol=0.01)
    yield compare("a slow GEMM, at first", "the JIT", "us", before, us["jit"][:3])
    yield compare("the same, once it has moved", "the JIT", "us", us["ours"], us["jit"], 1.03)


if __name__ == "__main__":
    if sys.argv[1:]:
        importlib.import_module(f"{NAME}_pack")
    libraries.lift_compiler_timeouts()
    timers = {what: gpu_time(step, 3) for what, step in libraries.heavy_steps(libraries.UNSEEN)}
    print(json.dumps(interleave(timers, ROUNDS)))
