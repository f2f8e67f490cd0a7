"""The host's time for one launch on a GPU, with installed wheels that activate themselves."""

import ctypes
import importlib
import json
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import astuple
from pathlib import Path
from typing import Any

import cuda.tile as ct
import cupy
import torch

import tilebuild
from benchmarks import packs
from benchmarks.measure import Result, compare, host_time, interleave
from benchmarks.subjects import triton_peer
from tilebuild.cutile import hooks
from tilebuild.runtime import driver, packages

# Well under the driver's queue, so that the host never waits for the GPU.
BATCH, ROUNDS = 250, 200
REST = (1, 2, 0.5, 64, 128, True)
sync, jit = torch.cuda.synchronize, hooks.jit().launch


def measure(scratch: Path) -> Iterator[Result]:
    arch, one = driver.device(0).arch, packs.numbered_table(1)
    projects = {
        "few": (packs.LAUNCH_TABLES + one, arch),
        "many": (packs.numbered_table(1000), arch),
        "elsewhere": (one, "sm_89" if arch == "sm_80" else "sm_80"),
    }
    roots = (
        packs.write(scratch, name, f"activate = true\n{text}", arch=own)
        for name, (text, own) in projects.items()
    )
    command = [str(packs.installed(scratch, *roots)), "-m", __name__, str(scratch)]
    for line in packs.output(command, packs.environment()).splitlines():
        yield Result(*json.loads(line))


def _in_the_program(scratch: Path) -> Iterator[Result]:
    kernels, live = tilebuild.load("few"), importlib.import_module("few.kernels")
    assert "few" in packages.automatic and ct.launch is not jit
    tensors = [torch.zeros(1024, device="cuda") for _ in range(6)]
    arrays = {"torch": tensors, "CuPy": [cupy.zeros(1024, "float32") for _ in range(6)]}
    side, cupy_side = torch.cuda.Stream(), cupy.cuda.Stream(non_blocking=True)
    streams = {
        "torch stream": (side, side.cuda_stream),
        "torch default stream": (torch.cuda.default_stream(), 0),
        "CuPy stream": (cupy_side, cupy_side.ptr),
        "integer stream": (side.cuda_stream, side.cuda_stream),
    }
    for library, (stream_name, (stream, handle)), name in (
        (a, s, n) for a in arrays for s in streams.items() for n in ("three", "twelve")
    ):
        args = tuple(arrays[library][:3]) if name == "three" else (*arrays[library], *REST)
        calls, what = [args] * BATCH, f"{library}, {len(args)} arguments, {stream_name}"
        runs = {
            "ours": host_time(ct.launch, stream, getattr(live, name), calls, sync),
            "jit": host_time(jit, stream, getattr(live, name), calls, sync),
            "floor": _floor(scratch, name, handle, tensors),
        }
        headline = what == "torch, 3 arguments, torch stream"
        if headline:
            runs["loaded"] = host_time(tilebuild.launch, stream, kernels.three, calls, sync)
            runs["triton"] = _triton(side, args)
        us = interleave(runs, ROUNDS)
        yield compare(what, "ct.launch", "us", us["ours"], us["jit"], 1)
        if library == "torch":
            above = [
                [a - b for a, b in zip(us[k], us["floor"], strict=True)] for k in ("ours", "jit")
            ]
            yield compare(f"{what}, above the floor", "ct.launch", "us", above[0], above[1], 0.5)
        if library == "torch" and name == "three":
            yield compare(what, "cuLaunchKernel in C", "us", us["ours"], us["floor"], 1.15)
        if headline:
            yield compare(what, "Triton", "us", us["ours"], us["triton"], 1 / 4)
            yield compare("a live kernel", "a loaded one", "us", us["ours"], us["loaded"])
    yield from _to_the_jit(side, tensors[:3])
    yield from _variants(scratch, side, tensors[:3])


def _to_the_jit(stream: Any, tensors: list[Any]) -> Iterator[Result]:
    modules = {
        "a miss": "few.kernels",
        "another library's kernel": "benchmarks.subjects.small",
        "a card that the pack lacks": "elsewhere.kernels",
    }
    for what, module in modules.items():
        kernel, calls = importlib.import_module(module).numbered, [(*tensors, 7)] * BATCH
        us = interleave(
            {f: host_time(f, stream, kernel, calls, sync) for f in (ct.launch, jit)}, ROUNDS
        )
        yield compare(what, "ct.launch", "us", us[ct.launch], us[jit], 1.1)


def _variants(scratch: Path, stream: Any, tensors: list[Any]) -> Iterator[Result]:
    many, one = tilebuild.load("many").numbered, tilebuild.load("few").numbered
    calls = [(*tensors, 2 + number * 7 % 1000) for number in range(1000)]
    batches = [calls[start : start + BATCH] for start in range(0, 1000, BATCH)]

    def over_batches(runs: list[Callable[[], float]]) -> Callable[[], float]:
        return lambda: sum(run() for run in runs) / len(runs)

    same = [(*tensors, 2) for _ in range(BATCH)]
    runs = {
        "many": over_batches([host_time(tilebuild.launch, stream, many, b, sync) for b in batches]),
        "one": over_batches([host_time(tilebuild.launch, stream, one, same, sync)] * 4),
    }
    # The driver itself is slower when each launch is of another kernel; this tells the two apart.
    bundle = packages.require("many")
    variants = bundle.variants(bundle.entry("many.kernels:numbered"), driver.device(0).arch)
    handles = [driver.load_function(bundle, variant) for variant in variants]
    for name, chosen in ("floor many", handles), ("floor one", handles[:1] * 1000):
        parts = (chosen[start : start + BATCH] for start in range(0, 1000, BATCH))
        runs[name] = over_batches(
            [_c_loop(scratch, p, stream.cuda_stream, tensors, []) for p in parts]
        )
    us = interleave(runs, ROUNDS // 4)
    yield compare(
        "alternating among 1,000 variants", "one variant", "us", us["many"], us["one"], 1.05
    )
    yield compare(
        "the same for cuLaunchKernel in C", "one kernel", "us", us["floor many"], us["floor one"]
    )


def _floor(scratch: Path, name: str, stream: int, tensors: list[Any]) -> Callable[[], float]:
    bundle = packages.require("few")
    variants = bundle.variants(bundle.entry(f"few.kernels:{name}"), driver.device(0).arch)
    kernel = driver.load_function(bundle, min(variants, key=lambda variant: variant.priority))
    arrays, scalars = (tensors[:3], []) if name == "three" else (tensors, [1, 2, 0])
    return _c_loop(scratch, [kernel] * BATCH, stream, arrays, scalars)


def _c_loop(
    scratch: Path, kernels: list[int], stream: int, tensors: list[Any], scalars: list[int]
) -> Callable[[], float]:
    if not (library := scratch / "floor.so").exists():
        source = Path(__file__).with_name("floor.c")
        subprocess.run(["cc", "-O2", "-shared", "-fPIC", source, "-o", library], check=True)
    loop = ctypes.CDLL(str(library)).floor_us
    loop.argtypes, loop.restype = [ctypes.c_void_p] * 4 + [ctypes.c_int], ctypes.c_double
    words = [word for tensor in tensors for word in (tensor.data_ptr(), len(tensor), 1)] + scalars
    values, handles = (
        (ctypes.c_int64 * len(words))(*words),
        (ctypes.c_void_p * len(kernels))(*kernels),
    )
    launch = driver.address_of("cuLaunchKernel")

    def run() -> float:
        sync()
        params = (ctypes.c_void_p * len(words))(
            *(ctypes.addressof(values) + 8 * i for i in range(len(words)))
        )
        if (us := float(loop(launch, handles, stream, params, len(kernels)))) < 0:
            raise SystemExit("cuLaunchKernel failed")
        return us

    return run


def _triton(stream: Any, args: tuple[Any, ...]) -> Callable[[], float]:
    def run() -> float:
        sync()
        with torch.cuda.stream(stream):
            start = time.perf_counter()
            for _ in range(BATCH):
                triton_peer.three[(1,)](*args)
            return (time.perf_counter() - start) / BATCH * 1e6

    return run


if __name__ == "__main__":
    for result in _in_the_program(Path(sys.argv[1])):
        print(json.dumps(astuple(result)))
