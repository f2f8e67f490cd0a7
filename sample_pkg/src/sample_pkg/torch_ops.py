"""The operators as PyTorch custom ops, which torch.compile can trace. Importing this needs torch.

Each op's fake gives the shape, dtype and strides of its result without running anything.
"""

import torch
from torch import Tensor

from sample_pkg import operators


@torch.library.custom_op("sample_pkg::add", mutates_args=(), device_types="cuda")
def add(a: Tensor, b: Tensor) -> Tensor:
    return operators.add(a, b)


@torch.library.custom_op("sample_pkg::softmax", mutates_args=(), device_types="cuda")
def softmax(x: Tensor) -> Tensor:
    return operators.softmax(x)


@torch.library.custom_op("sample_pkg::rms_norm", mutates_args=(), device_types="cuda")
def rms_norm(x: Tensor, weight: Tensor, eps: float = 1e-6) -> Tensor:
    return operators.rms_norm(x, weight, eps)


@torch.library.custom_op("sample_pkg::transpose", mutates_args=(), device_types="cuda")
def transpose(x: Tensor) -> Tensor:
    return operators.transpose(x)


@torch.library.custom_op("sample_pkg::matmul", mutates_args=(), device_types="cuda")
def matmul(a: Tensor, b: Tensor) -> Tensor:
    return operators.matmul(a, b)


@torch.library.custom_op("sample_pkg::attention", mutates_args=(), device_types="cuda")
def attention(q: Tensor, k: Tensor, v: Tensor, scale: float | None = None) -> Tensor:
    return operators.attention(q, k, v, scale)


for _op in (add, softmax, rms_norm, attention):
    _op.register_fake(lambda first, *rest: first.new_empty(first.shape))
transpose.register_fake(lambda x: x.new_empty(x.shape[::-1]))
matmul.register_fake(lambda a, b: a.new_empty((a.shape[0], b.shape[1])))
