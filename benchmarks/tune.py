"""Times other tile sizes and hints for the sample's kernels, beside those in its tile.toml."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import tilebuild
from benchmarks import packs
from benchmarks.kernels import inputs_of, launch_of, timer
from benchmarks.measure import Result, compare, interleave

CANDIDATES = """
layouts = "packed"
[kernel.add]
args = { a = "float16[:]", b = "float16[:]", out = "float16[:]" }
constants = { TILE = [512, 1024, 2048, 4096, 8192] }
[kernel.rms_norm]
args = { x = "float16[:, :]", weight = "float16[:]", out = "float16[:, :]" }
constants = { TILE = 4096 }
hints = { occupancy = [{ none = true }, 4, 8, 16] }
[kernel.softmax]
args = { x = "float16[:, :]", out = "float16[:, :]" }
constants = { TILE = 4096 }
hints = { occupancy = [{ none = true }, 4, 8, 16] }
[kernel.softmax_long]
args = { x = "float16[:, :]", out = "float16[:, :]" }
constants = { TILE = [1024, 2048, 4096] }
hints = { occupancy = [{ none = true }, 4, 8, 16] }
[kernel.transpose]
args = { x = "float16[:, :]", out = "float16[:, :]" }
constants = { TILE = [32, 64, 128] }
[kernel.matmul]
args = { A = "float16[:, :]", B = "float16[:, :]", C = "float16[:, :]" }
constants = { TM = [128, 256], TN = [128, 256], TK = [32, 64] }
hints = { num_ctas = [{ none = true }, 2], occupancy = [{ none = true }, 2] }
[kernel.attention]
args = { Q = "T[:, :, :, :]", K = "T[:, :, :, :]", V = "T[:, :, :, :]", out = "T[:, :, :, :]" }
types = { T = "float16" }
constants = { D = [64, 128], TM = [64, 128], TN = [64, 128] }
hints = { occupancy = [{ none = true }, 2] }
"""
# A kernel, its operator, the inputs' shapes, and its grid for given constants.
CASES: list[tuple[str, str, list[Any], Callable[..., tuple[int, ...]]]] = [
    ("add", "add", [(2**27,)] * 2, lambda TILE: (2**27 // TILE,)),
    ("rms_norm", "rms_norm", [(16384, 4096), (4096,)], lambda TILE: (16384,)),
    ("softmax", "softmax", [(16384, 4096)], lambda TILE: (16384,)),
    ("softmax_long", "softmax", [(2048, 32768)], lambda TILE: (2048,)),
    ("transpose", "transpose", [(8192, 8192)], lambda TILE: ((8192 // TILE) ** 2,)),
    ("matmul", "matmul", [(4096, 4096)] * 2, lambda TM, TN, TK: (4096**2 // TM // TN,)),
    ("attention", "attention", [(4, 16, 2048, 64)] * 3, lambda D, TM, TN: (2048 // TM, 16, 4)),
    ("attention", "attention", [(4, 16, 2048, 128)] * 3, lambda D, TM, TN: (2048 // TM, 16, 4)),
]
SHOWN = 4


def measure(scratch: Path) -> Iterator[Result]:
    packs.sample(scratch)
    packs.build_for_gpu(packs.write(scratch, "candidates", CANDIDATES, packs.SAMPLE_KERNELS))
    for name, operator, shapes, grid_of in CASES:
        grid, shipped, args = launch_of(operator, inputs_of(shapes))
        kernel = tilebuild.load("candidates")[name]
        runs = {"": timer(tilebuild.launch, grid, shipped, args)}
        for constants, hints in kernel.configs():
            if constants.get("D", shapes[0][-1]) == shapes[0][-1]:
                label = " ".join(f"{k}={v}" for k, v in {**constants, **hints}.items() if v)
                given = (*args[: -len(constants)], *constants.values())
                hinted = kernel.replace_hints(**hints)
                runs[label] = timer(tilebuild.launch, grid_of(**constants), hinted, given)
        us = interleave(runs, 7)
        results = [compare(f"{name} {x}", "as shipped", "us", us[x], us[""]) for x in us if x]
        yield from sorted(results, key=lambda result: result.ratio)[:SHOWN]
