"""The sample's kernels on the GPU: prebuilt, under the JIT, and torch's own."""

import importlib
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import cuda.tile as ct
import torch
import torch.nn.functional as F

import tilebuild
from benchmarks import packs
from benchmarks.measure import Result, compare, gpu_time, interleave

ROUNDS = 30
TORCH: dict[str, Callable[..., Any]] = {
    "add": torch.add,
    "softmax": lambda x: x.softmax(-1),
    "rms_norm": lambda x, weight: F.rms_norm(x, weight.shape, weight, 1e-6),
    "transpose": lambda x: x.T.clone(memory_format=torch.contiguous_format),
    "matmul": torch.matmul,
    "attention": lambda *qkv: F.scaled_dot_product_attention(*qkv, is_causal=True),
}
# An operator, its inputs' shapes, and the target beside the JIT. "T" transposes the one before.
CASES: list[tuple[str, list[Any], float]] = [
    ("add", [(2**27,)] * 2, 1.03),
    ("add", [(2**27 + 1,)] * 2, 1.03),
    ("add", [(2**27 + 8,)] * 2, 1 / 3),
    ("softmax", [(16384, 4096)], 1.03),
    ("softmax", [(16381, 4096)], 1.03),
    ("softmax", [(2048, 50257)], 1.03),
    ("softmax", [(4096, 16384), "T"], 1.03),
    ("rms_norm", [(16384, 4096), (4096,)], 1.03),
    ("rms_norm", [(16381, 4096), (4096,)], 1.03),
    ("rms_norm", [(16384, 4088), (4088,)], 1 / 1.8),
    ("rms_norm", [(4096, 16384), "T", (4096,)], 1.03),
    ("transpose", [(8192, 8192)], 1.03),
    ("transpose", [(8191, 8192)], 1.03),
    ("transpose", [(8192, 8191)], 1.03),
    ("transpose", [(8191, 8191)], 1.03),
    ("transpose", [(8192, 8192), "T"], 1.03),
    ("matmul", [(4096, 4096)] * 2, 1.03),
    ("matmul", [(4093, 4096), (4096, 4096)], 1.03),
    ("matmul", [(4096, 4096), (4096, 4093)], 1.03),
    ("matmul", [(4096, 4093), (4093, 4096)], 1.03),
    ("matmul", [(4096, 4096), (4096, 4096), "T"], 1.03),
    ("matmul", [(4096, 4096), (4093, 4096), "T"], 1.03),
    ("matmul", [(4096, 4093), (4096, 4093), "T"], 1.03),
    ("matmul", [(4096, 4096), "T", (4096, 4096)], 1.03),
    ("matmul", [(4093, 4096), "T", (4093, 4096)], 1.03),
    ("matmul", [(4096, 4093), "T", (4096, 4096)], 1.03),
    ("matmul", [(4096, 4096), "T", (4096, 4096), "T"], 1.03),
    ("attention", [(4, 16, 2048, 64)] * 3, 1.03),
    ("attention", [(3, 16, 2001, 64)] * 3, 1.03),
    ("attention", [(4, 16, 2048, 128)] * 3, 1.03),
]


def inputs_of(shapes: list[Any]) -> list[Any]:
    inputs: list[Any] = []
    for shape in shapes:
        fresh = shape != "T"
        inputs.append(torch.randn(shape, device="cuda").half() if fresh else inputs.pop().T)
    return inputs


def label(operator: str, inputs: list[Any]) -> str:
    sizes = [
        "x".join(map(str, x.shape)) + ("" if x.is_contiguous() else " transposed")
        for x in inputs[: 2 if operator == "matmul" else 1]
    ]
    return f"{operator} {' by '.join(sizes)}"


def launch_of(operator: str, inputs: list[Any]) -> tuple[Any, ...]:
    """The grid, kernel and arguments that the sample's host function launches with."""
    with mock.patch("tilebuild.launch") as launch:
        getattr(importlib.import_module("sample_pkg"), operator)(*inputs)
    return launch.call_args.args[1:]


def timer(launch: Callable[..., None], grid: Any, kernel: Any, args: Any) -> Callable[[], float]:
    return gpu_time(lambda: launch(torch.cuda.current_stream(), grid, kernel, args))


def measure(scratch: Path) -> Iterator[Result]:
    packs.sample(scratch)
    warnings.filterwarnings("ignore", "tilebuild")
    for operator, shapes, target in CASES:
        yield from _case(operator, shapes, target)


def _case(operator: str, shapes: list[Any], target: float) -> Iterator[Result]:
    inputs = inputs_of(shapes)
    grid, kernel, args = launch_of(operator, inputs)
    live = getattr(importlib.import_module("sample_pkg.kernels"), kernel._name.partition(":")[2])
    runs = {
        "ours": timer(tilebuild.launch, grid, kernel, args),
        "jit": timer(ct.launch, grid, live, args),
        "torch": gpu_time(lambda: TORCH[operator](*inputs)),
    }
    us = interleave(runs, ROUNDS)
    what = label(operator, inputs)
    yield compare(what, "the JIT", "us", us["ours"], us["jit"], target)
    yield compare(what, "torch", "us", us["ours"], us["torch"])
