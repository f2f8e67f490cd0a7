"""From the import to the first result, in a new process whose CUDA context exists."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks import packs
from benchmarks.measure import Result, compare, interleave

ROUNDS = 5

SCRIPT = """
import json, os, time
{setup}
def resident():
    return int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6
sync()
before, start = resident(), time.perf_counter()
{work}
sync()
print(json.dumps([(time.perf_counter() - start) * 1000, resident() - before]), flush=True)
os._exit(0)
"""
SETUPS = {
    "torch": """
import torch
a, b, c = (torch.ones(1024, 1024, dtype=torch.float16, device="cuda") for _ in range(3))
sync = torch.cuda.synchronize""",
    "CuPy": """
import cupy
a, b, c = (cupy.zeros((1024, 1024), "float16") for _ in range(3))
x, y, z = (cupy.zeros(1024, "float32") for _ in range(3))
sync = cupy.cuda.Device().synchronize""",
}
OURS = """
import tilebuild
kernel = tilebuild.load("sample_pkg").matmul{hints}
tilebuild.launch(0, {grid}, kernel, (a, b, c, *{sizes}))"""
JIT = """
import cuda.tile as ct
from kernels import matmul
ct.launch(0, {grid}, matmul{hints}, (a, b, c, *{sizes}))"""
NUMBERED = """
import tilebuild
tilebuild.launch(0, (1,), tilebuild.load("{}").numbered, (x, y, z, {}))"""


def measure(scratch: Path) -> Iterator[Result]:
    import tilebuild

    sample = packs.sample(scratch)
    config = tilebuild.load("sample_pkg").matmul.configs()[0]
    sizes = tuple(config.constants.values())
    fields = {
        "sizes": sizes,
        "grid": (1024 // sizes[0] * 1024 // sizes[1],),
        "hints": f".replace_hints(**{config.hints})" if config.hints else "",
    }
    for library, setup in SETUPS.items():
        jit = JIT.format(**fields)
        runs = {
            "ours": timer(setup, OURS.format(**fields), sample),
            "cold": timer(setup, jit, sample / "sample_pkg", lambda: tempfile.mkdtemp(dir=scratch)),
            "cached": timer(setup, jit, sample / "sample_pkg", lambda: str(scratch / "jit")),
        }
        ms, what = interleave(runs, ROUNDS), f"import to first matmul result, {library}"
        yield compare(what, "the JIT, cold", "ms", ms["ours"], ms["cold"], 1 / 20)
        yield compare(what, "the JIT's disk cache", "ms", ms["ours"], ms["cached"], 1 / 7)

    memory: dict[int, list[float]] = {10: [], 10_000: []}
    timers = {}
    for count in memory:
        root = packs.build_for_gpu(packs.write(scratch, f"of{count}", packs.numbered_table(count)))
        timers[count] = timer(
            SETUPS["CuPy"], NUMBERED.format(f"of{count}", 7), root, str, memory[count]
        )
    ms = interleave(timers, 2 * ROUNDS)
    yield compare("first launch from 10,000 variants", "from 10", "ms", ms[10_000], ms[10], 1.5)
    more = [large - small for small, large in zip(*memory.values(), strict=True)]
    yield compare("its extra memory", "the limit", "MB", more, [10] * len(more), 1)


def timer(
    setup: str,
    work: str,
    path: Path,
    jit_cache: Callable[[], str] = str,
    memory: list[float] | None = None,
) -> Callable[[], float]:
    def run() -> float:
        environment = {
            **os.environ,
            "PYTHONPATH": os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(path)])),
            "CUDA_TILE_CACHE_DIR": jit_cache(),
        }
        environment.pop("PYTHONDONTWRITEBYTECODE", None)
        command = [sys.executable, "-c", SCRIPT.format(setup=setup, work=work)]
        ms, megabytes = json.loads(subprocess.check_output(command, env=environment, cwd=path))
        if memory is not None:
            memory.append(megabytes)
        return float(ms)

    return run
