"""Liger's and TileGym's operators at real sizes. Each call includes the backward pass, if any."""

import importlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

Step = Callable[[], object]

# The hidden and inner sizes, query and key heads, head size and vocabulary of public models.
MODELS = {
    "Llama 3 8B": (4096, 14336, 32, 8, 128, 128256),
    "Qwen2.5 7B": (3584, 18944, 28, 4, 128, 152064),
    "Gemma 3 1B": (1152, 6912, 4, 1, 256, 262144),
    "Llama 3 70B": (8192, 28672, 64, 8, 128, 128256),
    "Llama 3.1 405B": (16384, 53248, 128, 8, 128, 128256),
}


def leaf(*shape: int, dtype: str = "bfloat16") -> Any:
    import torch

    return torch.randn(shape, device="cuda", dtype=getattr(torch, dtype), requires_grad=True)


def fixed(*shape: int, dtype: str = "bfloat16") -> Any:
    return leaf(*shape, dtype=dtype).detach()


def both_ways(function: Callable[..., Any], *args: Any) -> None:
    import torch

    outputs = function(*args)
    outputs = outputs if isinstance(outputs, tuple) else (outputs,)
    if wanted := [x for x in outputs if getattr(x, "requires_grad", False)]:
        torch.autograd.backward(wanted, [torch.randn_like(x) for x in wanted])


def liger(module: str, function: str, *args: Any) -> None:
    found = importlib.import_module(f"liger_kernel.ops.cutile.ops.{module}")
    both_ways(getattr(found, f"Liger{function}Function").apply, *args)


def liger_steps(model: str, tokens: int, dtype: str = "bfloat16") -> Iterator[Step]:
    import torch

    new = partial(leaf, dtype=dtype)
    hidden, inner, heads, key_heads, width, words = MODELS[model]
    rows, weight = partial(new, tokens, hidden), partial(new, hidden)
    logits, labels = partial(new, tokens // 4, words), torch.arange(tokens // 4, device="cuda")

    def rotated() -> Iterator[Any]:
        return (new(1, tokens, count, width).transpose(1, 2) for count in (heads, key_heads))

    def angles(*outer: int) -> Iterator[Any]:
        return (fixed(*outer, tokens, width, dtype=dtype) for _ in range(2))

    def odds() -> Iterator[Any]:
        return (x.log_softmax(-1) for x in (logits(), logits().detach()))

    sections, scalar = [width // 8, 3 * width // 16, 3 * width // 16], partial(new, 1)
    yield lambda: liger("rms_norm", "RMSNorm", rows(), weight(), 1e-6, 0.0, "llama", True)
    yield lambda: liger("layer_norm", "LayerNorm", rows(), weight(), weight(), 1e-6)
    yield lambda: liger("fused_add_rms_norm", "FusedAddRMSNorm", rows(), rows(), weight(), 1e-6)
    yield lambda: liger("poly_norm", "PolyNorm", rows(), new(3), scalar()[0])
    yield lambda: liger("dyt", "DyT", rows(), scalar(), weight(), weight())
    yield lambda: liger("swiglu", "SiLUMul", new(tokens, inner), new(tokens, inner))
    yield lambda: liger("geglu", "GELUMul", new(tokens, inner), new(tokens, inner))
    yield lambda: liger("softmax", "Softmax", rows())
    yield lambda: liger("sparsemax", "Sparsemax", rows(), -1)
    yield lambda: liger("rope", "Rope", *rotated(), *angles(1))
    yield lambda: liger("qwen2vl_mrope", "Qwen2VLMRope", *rotated(), *angles(3, 1), sections)
    yield lambda: liger("cross_entropy", "CrossEntropy", logits(), labels, None)
    yield lambda: liger("kl_div", "KLDivLoss", *odds(), "batchmean", True, 1e-10)
    yield lambda: liger("jsd", "JSD", *odds(), None, 0.5, -100)
    groups = new(4, 512, hidden // 4), new(512), new(512), 512, 32, 1e-6
    yield lambda: liger("group_norm", "GroupNorm", *groups)


def tilegym_steps(width: int, hidden: int) -> Iterator[Step]:
    ops, half = importlib.import_module("tilegym.ops"), partial(fixed, dtype="float16")
    rows, weight = partial(half, 4096, hidden), partial(half, hidden)

    def heads(tokens: int = 2048, count: int = 3) -> list[Any]:
        return [half(2, 16, tokens, width) for _ in range(count)]

    def latent() -> list[Any]:
        return [
            half(8, 64, 4 * width),
            half(8, 64, 64),
            half(8, 4096, 4 * width),
            half(8, 4096, 64),
        ]

    yield lambda: ops.fmha(*heads())
    yield lambda: ops.fmha_varlen(*heads())
    yield lambda: ops.fmha_variant(*heads())
    yield lambda: ops.gemma_attention(*heads(), soft_cap=50.0)
    yield lambda: ops.swa_attention(*heads(), 513)
    yield lambda: ops.mla(*heads(), half(2, 16, 2048, 64), half(2, 1, 2048, 64), True, 0.1)
    yield lambda: ops.fmha_decode(*heads(1, 1), *heads(8192, 2), 0.125)
    yield lambda: ops.gemma_attention_decode(*heads(1, 1), *heads(8192, 2))
    yield lambda: ops.mla_decoding(*latent(), 0.04)
    yield lambda: ops.mla_decoding_split_kv(*latent(), 0.04)
    yield lambda: ops.matmul(half(2048, hidden), half(hidden, 4096))
    yield lambda: ops.bmm(half(8, 1024, hidden // 4), half(8, hidden // 4, 1024))
    yield lambda: ops.softmax(rows())
    yield lambda: ops.rms_norm(rows(), None, weight(), 1e-6)
    yield lambda: ops.layer_norm(rows(), 1, 2, weight(), weight(), 1e-5)
    yield lambda: ops.layer_norm_legacy(rows(), (hidden,), weight(), weight(), 1e-5)
    yield lambda: both_ways(ops.silu_and_mul, rows().requires_grad_())
    yield lambda: ops.transpose(rows())


def tilegym_elementwise_steps(hidden: int) -> Iterator[Step]:
    ops, rows = importlib.import_module("tilegym.ops"), partial(leaf, 4096, hidden, dtype="float16")
    for function in ops.activation.relu, ops.activation.gelu, ops.activation.geglu:
        yield partial(both_ways, function, rows())
    yield lambda: ops.dropout(rows().detach(), 7, 0.25)
    yield lambda: both_ways(ops.get_swiglu(), rows()[None], rows()[None])
