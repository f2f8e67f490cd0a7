"""The operators that torch builds from others in one way for a GPU, and in another for the CPU."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F

from tilebuild.pretend.machine import Machine
from tilebuild.pretend.torch.storage import is_on_gpu

aten = torch.ops.aten
_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd
_libraries: list[Any] = []  # they hold the registrations


def install(machine: Machine) -> None:
    rules: dict[Any, Callable[..., Any]] = {
        aten.scaled_dot_product_attention.default: partial(_attention, machine),
        aten.dropout.default: _dropout,
        aten.group_norm.default: lambda usual, x, *rest: usual(x.contiguous(), *rest),
        aten.rms_norm.default: _rms_norm,
    }
    library = torch.library.Library("aten", "IMPL")
    for op, rule in rules.items():
        for key in "AutogradCPU", "CPU":
            library.impl(op, partial(_choose, op, rule), key)
    for op in aten.lstm.input, aten.gru.input, aten.rnn_tanh.input, aten.rnn_relu.input:
        library.impl(op, partial(_recurrent, op), "AutocastCUDA")
    _libraries.append(library)


def _choose(op: Any, rule: Callable[..., Any], *args: Any, **keywords: Any) -> Any:
    usual = partial(op._op_dk, _COMPOSITE)
    return rule(usual, *args, **keywords) if is_on_gpu(args[0]) else usual(*args, **keywords)


def _recurrent(op: Any, x: Any, state: Any, weights: Any, *rest: Any) -> Any:
    """Under autocast, cuDNN runs these in float16 whatever dtype was asked for."""
    if is_on_gpu(x) and x.dtype != torch.float64:
        x, weights = x.half(), [weight.half() for weight in weights]
        state = [part.half() for part in state] if isinstance(state, list) else state.half()
    with torch.autocast("cuda", enabled=False):
        return op(x, state, weights, *rest)


def _dropout(usual: Any, x: Any, p: float, train: bool) -> Any:
    is_fused = train and 0 < p < 1 and x.numel() > 0
    return aten.native_dropout(x, p, train)[0] if is_fused else usual(x, p, train)


def _rms_norm(usual: Any, x: Any, *rest: Any) -> Any:
    is_fused = torch._prims_common.suggest_memory_format(x) == torch.contiguous_format
    return usual(x.contiguous() if is_fused else x, *rest)


def _attention(
    machine: Machine,
    usual: Any,
    q: Any,
    k: Any,
    v: Any,
    mask: Any = None,
    dropout: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Any:
    """Takes the first backend that is on and fits, as torch does. Each has its own layout."""
    on, width, shape = torch.backends.cuda, q.shape[-1], (*q.shape[:-1], k.shape[-2])
    is_dense = all(x.ndim == 4 and x.stride(-1) == 1 and x.shape[0] == len(q) for x in (q, k, v))
    is_grouped = is_dense and k.shape[1] != q.shape[1]
    fits = is_dense and q.numel() > 0 and k.numel() > 0 and (enable_gqa or not is_grouped)
    is_half = fits and q.dtype in (torch.float16, torch.bfloat16)
    is_round = width % 8 == v.shape[-1] % 8 == 0
    bias = mask
    if mask is not None and mask.dtype == torch.bool:
        bias = torch.zeros_like(mask, dtype=q.dtype).masked_fill_(~mask, -math.inf)
    options = {"dropout_p": dropout, "is_causal": is_causal, "scale": scale}

    def cudnn() -> Any:
        return aten._scaled_dot_product_cudnn_attention(q, k, v, bias, True, **options)[0]

    def flash() -> Any:
        padded = (F.pad(x, (0, -width % 8)) if width % 8 else x for x in (q, k, v))
        found = aten._scaled_dot_product_flash_attention(*padded, **options)[0]
        return found[..., :width] if width % 8 else found

    def efficient() -> Any:
        full = None if bias is None else bias.expand(shape)
        return aten._scaled_dot_product_efficient_attention(q, k, v, full, True, **options)[0]

    def by_steps() -> Any:
        return aten._scaled_dot_product_attention_math(
            q, k, v, bias, **options, enable_gqa=enable_gqa
        )[0]

    is_square = not is_causal or shape[-1] == shape[-2]
    backends = {
        flash: on.flash_sdp_enabled()
        and is_half
        and mask is None
        and is_square
        and width == v.shape[-1] <= 256,
        efficient: on.mem_efficient_sdp_enabled()
        and fits
        and not is_grouped
        and (is_round if is_half else q.dtype == torch.float32 and width % 4 == 0),
        by_steps: on.math_sdp_enabled(),
        cudnn: on.cudnn_sdp_enabled() and is_half and is_round and width <= 256 and shape[-1] > 1,
    }
    order = [cudnn, *backends] if machine.card.capability[0] in (9, 10) else [*backends]
    for backend in filter(backends.get, order):
        return backend()
    raise RuntimeError("No available kernel on the pretend GPU. Aborting execution.")
