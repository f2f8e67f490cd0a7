"""Calls TileGym's operators once each: `tilebuild record -- python workload.py [NAME...]`."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from tilegym import ops

# Each makes its inputs, and returns the call.
Case = Callable[[], Callable[[], Any]]


def rand(*shape: int, dtype: Any = torch.float16) -> Any:
    return torch.randn(shape, device="cuda", dtype=dtype)


def bf16(*shapes: tuple[int, ...]) -> list[Any]:
    return [rand(*shape, dtype=torch.bfloat16) for shape in shapes]


def heads(count: int = 3, tokens: int = 512, width: int = 64) -> list[Any]:
    return [rand(2, 8, tokens, width) for _ in range(count)]


def backward(operator: Callable[..., Any], *inputs: Any) -> Callable[[], Any]:
    leaves = [tensor.requires_grad_() for tensor in inputs]

    def call() -> Any:
        output = operator(*leaves)
        return output, torch.autograd.grad(output, leaves, output.detach().flip(0))

    return call


def delta_rule_inputs() -> list[Any]:
    q, k, v = (rand(2, 128, 4, 64) / 8 for _ in range(3))
    return [
        q,
        k,
        v,
        -rand(2, 128, 4, dtype=torch.float32).abs(),
        rand(2, 128, 4).sigmoid(),
    ]


def sink_inputs(tokens: int) -> list[Any]:
    return [rand(1, tokens, 2, 4, 64), rand(1, 512, 2, 64), rand(1, 512, 2, 64), rand(8)]


def latent_inputs() -> list[Any]:
    return [rand(2, 16, 512), rand(2, 16, 64), rand(2, 1024, 512), rand(2, 1024, 64)]


def position(index: int) -> Any:
    return torch.tensor([index], device="cuda", dtype=torch.int32)


CASES: dict[str, Case] = {
    "softmax": lambda: partial(
        list, map(ops.softmax, [rand(rows, 1024) for rows in (7, 100, 512, 3000)])
    ),
    "rms_norm": lambda: partial(ops.rms_norm, rand(512, 4096), None, rand(4096), 1e-6),
    "rms_norm backward": lambda: backward(
        lambda x, weight: ops.rms_norm(x, None, weight, 1e-6), rand(512, 4096), rand(4096)
    ),
    "rope": lambda: partial(ops.apply_rope_base, *heads(2), rand(1, 512, 64), rand(1, 512, 64)),
    "silu_and_mul": lambda: partial(ops.silu_and_mul, rand(512, 4096)),
    "silu_and_mul backward": lambda: backward(ops.silu_and_mul, rand(512, 4096)),
    "swiglu": lambda: partial(ops.get_swiglu(), rand(2, 256, 2048), rand(2, 256, 2048)),
    "matmul": lambda: partial(ops.matmul, rand(1024, 512), rand(512, 2048)),
    "bmm": lambda: partial(ops.bmm, rand(4, 512, 256), rand(4, 256, 512)),
    "group_gemm": lambda: partial(
        ops.group_gemm, [rand(m, 256) for m in (128, 384, 512)], [rand(256, 512) for _ in range(3)]
    ),
    "transpose": lambda: partial(ops.transpose, rand(1024, 768)),
    "relu": lambda: partial(ops.activation.relu, rand(512, 1024)),
    "gelu": lambda: partial(ops.activation.gelu, rand(512, 1024)),
    "geglu": lambda: partial(ops.activation.geglu, rand(512, 1024)),
    "dropout": lambda: partial(ops.dropout, rand(512, 1024), 7, 0.25),
    "layer_norm": lambda: partial(
        ops.layer_norm, rand(512, 1024), 1, 2, rand(1024), rand(1024), 1e-5
    ),
    "layer_norm_legacy": lambda: partial(
        ops.layer_norm_legacy, rand(512, 1024), (1024,), rand(1024), rand(1024), 1e-5
    ),
    "persistent_layer_norm": lambda: partial(
        ops.persistent_layer_norm, *bf16((512, 1024)), (1024,), *bf16((1024,), (1024,)), 1e-5
    ),
    "fmha": lambda: partial(ops.fmha, *heads()),
    "fmha_decode": lambda: partial(ops.fmha_decode, *heads(1, 1), *heads(2, 1024), 0.125),
    "fmha_varlen": lambda: partial(ops.fmha_varlen, *heads()),
    "gemma_attention": lambda: partial(ops.gemma_attention, *heads(), soft_cap=50.0),
    "gemma_attention_decode": lambda: partial(
        ops.gemma_attention_decode, *heads(1, 1), *heads(2, 1024)
    ),
    # A window of 128 hides whole tiles from some rows, and TileGym's kernel then gives NaN.
    "swa_attention": lambda: partial(ops.swa_attention, *heads(), 129),
    "attention_sink": lambda: partial(ops.attention_sink, *sink_inputs(512), start_q=position(0)),
    "attention_sink_decode": lambda: partial(
        ops.attention_sink_decode, *sink_inputs(1), start_q=position(511)
    ),
    "mla": lambda: partial(ops.mla, *heads(3, 512, 128), *heads(1), rand(2, 1, 512, 64), True, 0.1),
    "mla_decoding": lambda: partial(ops.mla_decoding, *latent_inputs(), 0.04),
    "mla_decoding_split_kv": lambda: partial(ops.mla_decoding_split_kv, *latent_inputs(), 0.04),
    "recurrent_gated_delta_rule": lambda: partial(
        ops.recurrent_gated_delta_rule, *delta_rule_inputs()
    ),
    "mhc_sinkhorn": lambda: partial(ops.mhc_sinkhorn, rand(256, 24, dtype=torch.float32), 4),
    "mhc_apply_residual": lambda: partial(
        ops.mhc_apply_residual, rand(256, 4096), rand(256, 1024), rand(256, 24), 4
    ),
    "mhc_gemm_rms_scale": lambda: partial(
        ops.mhc_gemm_rms_scale, *bf16((256, 1024), (1024, 24)), 4, 0.8, 1.1, 0.9, *bf16((24,))
    ),
    "linear_gluact_linear": lambda: partial(
        ops.linear_gluact_linear, rand(256, 256), *(rand(256, 256) / 16 for _ in range(3))
    ),
    "fused_linear_cross_entropy": lambda: partial(
        ops.fused_linear_cross_entropy, rand(256, 64), rand(4096, 64), torch.arange(256).cuda()
    ),
    "w8a8_block_fp8_matmul": lambda: partial(
        ops.w8a8_block_fp8_matmul,
        *(rand(256, 512).to(torch.float8_e4m3fn) for _ in range(2)),
        *(rand(rows, 4, dtype=torch.float32) / 8 for rows in (256, 2)),
        [128, 128],
    ),
    "fmha_variant": lambda: partial(ops.fmha_variant, *heads()),
}

if __name__ == "__main__":
    failed = False
    for name in sys.argv[1:] or CASES:
        try:
            CASES[name]()()
            torch.cuda.synchronize()
        except Exception as error:  # the other operators are still worth recording
            failed = True
            print(f"{name} failed: {type(error).__name__}: {error}", file=sys.stderr)
    sys.exit(failed)
