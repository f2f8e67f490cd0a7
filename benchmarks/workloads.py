"""Traffic for four libraries. `python -m benchmarks.workloads NAME [COUNT]` runs a sweep."""

import importlib
import random
import runpy
import sys
from collections.abc import Callable
from contextlib import nullcontext
from functools import cache, partial
from typing import Any, NamedTuple

from benchmarks.packs import REPOSITORY

Shape = tuple[int, ...]
NAMES = ("liger", "flashinfer", "gemma", "llama")


class Workload(NamedTuple):
    load: Callable[[], Callable[..., list[Any]]]  # gives what makes a request of a shape
    sweep: list[Shape]
    bounds: tuple[range, ...]

    def new_shapes(self, count: int) -> list[Shape]:
        rng, shapes = random.Random(1), dict[Shape, None]()
        while len(shapes) < count:
            if (shape := tuple(map(rng.choice, self.bounds))) not in self.sweep:
                shapes[shape] = None
        return [*shapes]


@cache
def models() -> dict[str, Any]:
    return runpy.run_path(str(REPOSITORY / "examples/model_pack/sweep.py"))


def named(name: str) -> Workload:
    if name == "flashinfer":
        rows = [1, 2, 7, 16, 33, 64, 100, 128, 250, 512, 1000, 1024, 2001, 2048, 3333, 4096]
        return Workload(_flashinfer, [(m,) for m in rows], (range(1, 4097),))
    example = models()

    def model() -> Callable[..., list[Any]]:
        return partial(example["request"], example["load"](name))

    bounds = example["BATCHES"], example["LENGTHS"]
    return Workload(_liger if name == "liger" else model, example["sweep"](), bounds)


def _bf16(*shape: int) -> Any:
    import torch

    return torch.randn(shape, device="cuda", dtype=torch.bfloat16)


def _flashinfer() -> Callable[..., list[Any]]:
    """`flashinfer_gemm` is a package of FlashInfer's mm_bf16_cutile.py and _tune_select.py."""
    mm = importlib.import_module("flashinfer_gemm.mm_bf16_cutile").mm_bf16_cutile
    weight = _bf16(4096, 4096)
    return lambda rows: [mm(_bf16(rows, 4096), weight.T, _bf16(rows, 4096))]


def _liger() -> Callable[..., list[Any]]:
    import torch
    from liger_kernel.ops.cutile.ops import cross_entropy, rms_norm, rope, swiglu

    def request(batch: int, length: int) -> list[Any]:
        def leaf(*shape: int) -> Any:
            return _bf16(*shape).requires_grad_()

        x, weight = leaf(batch, length, 2048), leaf(2048)
        q, k = leaf(batch, length, 16, 128), leaf(batch, length, 4, 128)
        gate, up = leaf(batch, length, 4096), leaf(batch, length, 4096)
        logits = leaf(batch * length, 8000)
        labels = torch.arange(batch * length, device="cuda") * 7919 % 8000
        angles = _bf16(1, length, 128), _bf16(1, length, 128)
        loss = cross_entropy.LigerCrossEntropyFunction.apply(logits * 1, labels, None)[0]
        outputs = [
            rms_norm.LigerRMSNormFunction.apply(x, weight, 1e-6),
            *rope.LigerRopeFunction.apply(
                (q * 1).transpose(1, 2), (k * 1).transpose(1, 2), *angles
            ),
            swiglu.LigerSiLUMulFunction.apply(gate * 1, up * 1),
        ]
        results = [output.detach().clone() for output in (loss, *outputs)]
        seeds = [torch.ones_like(loss), *map(torch.randn_like, outputs)]
        leaves = x, weight, q, k, gate, up, logits
        return [*results, *torch.autograd.grad([loss, *outputs], leaves, seeds)]

    return request


def lift_compiler_timeouts() -> None:
    """TileGym gives the compiler 5 s in a search. A candidate that needs longer would never
    reach the JIT's disk cache, and on a busy machine every candidate does."""
    vars(importlib.import_module("cuda.tile"))["compiler_timeout"] = nullcontext


if __name__ == "__main__":
    lift_compiler_timeouts()
    workload = named(sys.argv[1])
    run, wanted = workload.load(), int(sys.argv[2]) if sys.argv[2:] else len(workload.sweep)
    for request_shape in workload.sweep[:: len(workload.sweep) // wanted][:wanted]:
        run(*request_shape)
