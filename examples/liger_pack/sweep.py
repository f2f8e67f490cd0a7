"""The ranges for five of Liger's cuTile operators, forward and backward, in bfloat16."""

from typing import Any

import torch
from liger_kernel.ops.cutile.ops.cross_entropy import LigerCrossEntropyFunction
from liger_kernel.ops.cutile.ops.layer_norm import LigerLayerNormFunction
from liger_kernel.ops.cutile.ops.rms_norm import LigerRMSNormFunction
from liger_kernel.ops.cutile.ops.rope import LigerRopeFunction
from liger_kernel.ops.cutile.ops.swiglu import LigerSiLUMulFunction

import tilebuild

TOKENS, HIDDEN, HEADS = range(1, 65537), range(64, 16385, 64), range(1, 129)


def leaf(*shape: int) -> Any:
    return torch.randn(shape, device="cuda", dtype=torch.bfloat16, requires_grad=True)


def backward(*outputs: Any) -> None:
    torch.autograd.backward(outputs, [torch.randn_like(output) for output in outputs])


def norms(tokens: int, hidden: int) -> None:
    x, weight = leaf(tokens, hidden), leaf(hidden)
    backward(LigerRMSNormFunction.apply(x, weight, 1e-6))
    backward(LigerLayerNormFunction.apply(x, weight, leaf(hidden), 1e-5))


def swiglu(tokens: int, inner: int) -> None:
    backward(LigerSiLUMulFunction.apply(leaf(tokens, inner), leaf(tokens, inner)))


def rope(batch: int, length: int, heads: int, group: int, head_dim: int) -> None:
    """`group` query heads share each key head."""
    if heads % group:
        return
    q, k = (leaf(batch, length, n, head_dim).transpose(1, 2) for n in (heads, heads // group))
    cos, sin = (leaf(1, length, head_dim).detach() for _ in range(2))
    backward(*LigerRopeFunction.apply(q, k, cos, sin))


def cross_entropy(tokens: int, vocabulary: int) -> None:
    if tokens * vocabulary >= 2**31:  # cuda-tile indexes with int32
        return
    labels = torch.arange(tokens, device="cuda") * 7919 % vocabulary
    LigerCrossEntropyFunction.apply(leaf(tokens, vocabulary), labels, None)[0].backward()


if __name__ == "__main__":
    tilebuild.sweep(norms, tokens=TOKENS, hidden=HIDDEN)
    tilebuild.sweep(swiglu, tokens=TOKENS[:-1], inner=range(128, 32769, 128))
    tilebuild.sweep(
        rope,
        batch=range(1, 9),
        length=range(1, 8192),
        heads=HEADS,
        group=[1, 2, 3, 4, 5, 6, 7, 8, 12, 16, 32, 64],
        head_dim=[64, 80, 96, 128, 256],
    )
    tilebuild.sweep(cross_entropy, tokens=TOKENS, vocabulary=range(1000, 262209))
