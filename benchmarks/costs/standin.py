"""The host's time for one launch on the tests' stand-in driver, where it is all overhead."""

import importlib
from collections.abc import Iterator
from pathlib import Path

import cuda.tile as ct

import tilebuild
from benchmarks import packs
from benchmarks.measure import Result, compare, host_time, interleave


def measure(scratch: Path) -> Iterator[Result]:
    standin = importlib.import_module("tests.standin")
    standin.attach(standin.build(scratch))
    packs.build(packs.write(scratch, "few", packs.LAUNCH_TABLES + packs.numbered_table(1)))
    kernels, live = tilebuild.load("few"), importlib.import_module("few.kernels")
    arrays = [standin.Array(1024, offset=1024 * number) for number in range(6)]
    for name, args in ("three", tuple(arrays[:3])), ("twelve", (*arrays, 1, 2, 0.5, 64, 128, True)):
        calls = [args] * 2000
        runs = {
            "ours": host_time(tilebuild.launch, standin.STREAM0, kernels[name], calls),
            "jit": host_time(ct.launch, standin.STREAM0, getattr(live, name), calls),
        }
        us = interleave(runs, 200)
        what = f"__cuda_array_interface__, {len(args)} arguments"
        yield compare(what, "ct.launch", "us", us["ours"], us["jit"], 0.7)

    packs.build(packs.write(scratch, "many", packs.numbered_table(1000)))
    numbers = {"many": [2 + number * 7 % 1000 for number in range(1000)], "few": [2] * 1000}
    runs = {}
    for package, values in numbers.items():
        kernel, calls = tilebuild.load(package).numbered, [(*arrays[:3], n) for n in values]
        runs[package] = host_time(tilebuild.launch, standin.STREAM0, kernel, calls)
    us = interleave(runs, 200)
    yield compare("alternating among 1,000 variants", "one variant", "us", us["many"], us["few"])
