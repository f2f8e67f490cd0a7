"""Requests that a pack never saw, beside the JIT. The packs are made with no GPU."""

import importlib
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import cuda.tile as ct
import torch
from cuda.tile import tune

import tilebuild
from benchmarks import packs, replay, workloads
from benchmarks.measure import Result, compare
from benchmarks.traffic_packs import pack_of
from tilebuild.cutile import hooks
from tilebuild.cutile.jit import jit_compiler
from tilebuild.runtime import dispatch

REQUESTS, COMPARED, WARMING = 200, 5, 2
TOLERANCE = 0.02  # another tile size sums in another order

# Seconds of each launch and search. In the rest of a first request, torch loads its own kernels.
_inside: list[float] = []


def measure(scratch: Path) -> Iterator[Result]:
    def side(role: str, name: str) -> Any:
        file, cache = scratch / f"{name}-{role}.pt", scratch / f"{name}-cache"
        env = packs.environment(pack_of(name), compiler=role != "pack", CUDA_TILE_CACHE_DIR=cache)
        packs.output(packs.module(__name__, role, name, file), env)
        return torch.load(file, map_location="cpu")

    # The JIT's side waits for the compiler and hardly uses the GPU, so the four run at once.
    with ThreadPoolExecutor() as pool:
        compiled = [*pool.map(lambda name: side("jit", name), workloads.NAMES)]
    for name, jit in zip(workloads.NAMES, compiled, strict=True):
        pack, cached, launches = (side(role, name) for role in ("pack", "cached", "kernels"))
        errors = [*map(replay.difference, pack["results"], jit["results"])]
        print(f"{name}: served {len(pack['seconds'])}; slow choices: {pack['slow'] or 0}")
        print(f"  {COMPARED} requests differ from the JIT's by {[f'{e:.1e}' for e in errors]}")
        print(f"  {sum(not e for *_, e in launches)} of {len(launches)} launches equal bit for bit")
        for kernel, shape, ours, theirs, _ in sorted(launches, key=lambda x: x[3] / x[2])[:3]:
            print(f"  slowest: {kernel} for {shape}, {ours:.1f} us beside {theirs:.1f} us")
        if max(errors + [error for *_, error in launches]) > TOLERANCE:
            raise SystemExit(f"{name} differs from the JIT's results")
        new = [statistics.median(pack["seconds"])], [statistics.median(jit["seconds"])]
        first = pack["seconds"][:1], cached["seconds"]
        inside = pack["inside"][:1], cached["inside"]
        means = ([statistics.geometric_mean(row[i] for row in launches)] for i in (2, 3))
        yield compare(f"{name}: a request of a new shape", "the JIT, warm", "s", *new, 1 / 100)
        yield compare(f"{name}: a process's first request", "its disk cache", "s", *first, 1 / 5)
        yield compare(f"{name}: of that, in launches and searches", "the same", "s", *inside)
        yield compare(
            f"{name}: kernels, geometric mean", "the JIT", "us", next(means), next(means), 1.05
        )


def _watched(function: Callable[..., Any]) -> Callable[..., Any]:
    def watched(*args: Any, **options: Any) -> Any:
        start = time.perf_counter()
        result = function(*args, **options)
        _inside.append(time.perf_counter() - start)
        return result

    return watched


def _timed(request: Callable[..., Any], shapes: list[workloads.Shape]) -> dict[str, Any]:
    seconds, inside, results = [], [], list[Any]()
    for shape in shapes:
        torch.manual_seed(0)
        torch.cuda.synchronize()
        _inside.clear()
        start = time.perf_counter()
        result = request(*shape)
        torch.cuda.synchronize()
        seconds.append(time.perf_counter() - start)
        inside.append(sum(_inside))
        if len(results) < COMPARED:  # a sample of each array, to keep the files small
            results.append([x.flatten()[:: x.numel() // 500_000 | 1].cpu() for x in result])
    return {"seconds": seconds, "inside": inside, "results": results}


def _kernels(request: Callable[..., Any], shape: workloads.Shape) -> Iterator[tuple[Any, ...]]:
    for launch in replay.caught(lambda: request(*shape)):
        error = replay.difference(
            launch.results(tilebuild.launch), launch.results(hooks.jit().launch)
        )
        yield launch.name, shape, *launch.times(tilebuild.launch, hooks.jit().launch), error


def _child(role: str, name: str) -> Any:
    if role in ("pack", "kernels"):
        importlib.import_module(f"{name}_pack")
    ct.launch, tune.exhaustive_search = _watched(ct.launch), _watched(tune.exhaustive_search)
    workloads.lift_compiler_timeouts()
    workload = workloads.named(name)
    torch.manual_seed(0)
    request, shapes = workload.load(), workload.new_shapes(REQUESTS)
    # The first use of cuBLAS and of autograd is slow on either side, and is no kernel's.
    x = torch.ones((64, 64), device="cuda", dtype=torch.bfloat16, requires_grad=True)
    torch.autograd.grad(x @ x, x, x.detach())
    if role == "kernels":  # and the least shape, where run-time values cost the most
        return [row for s in (*shapes[:COMPARED], min(shapes)) for row in _kernels(request, s)]
    if role == "cached":
        return _timed(request, shapes[:1])
    if role == "jit":
        _timed(request, workload.sweep[-WARMING:])
        timed = _timed(request, shapes[:COMPARED])
        request(*min(shapes))  # for the kernels' turn, which has the machine to itself
        return timed
    assert jit_compiler() is None
    slow: set[str | None] = set()
    dispatch.listener = lambda event: slow.add(getattr(event, "slow", None))
    return _timed(request, shapes) | {"slow": sorted(filter(None, slow))}


if __name__ == "__main__":
    torch.save(_child(*sys.argv[1:3]), sys.argv[3])
