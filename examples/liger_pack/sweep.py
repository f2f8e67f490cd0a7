"""Sweeps for the operators of Liger's transformers patch, as `tilebuild widen` wrote them.

It saw jobs.py with llama, gemma3_text and qwen3, and Liger's own tests of these operators. Then the
ranges of the widths were narrowed to those of real models, and eight steps were deleted that only
reached the same kernels through another function. Three cases were added: a layer norm in
float16, Llama's RMS norm of bfloat16 with a float32 weight, and a float32 loss with no gradient.
"""

import functools
import os
import sys
import traceback
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

os.environ.setdefault("LIGER_KERNEL_IMPL", "cutile")

import torch
from liger_kernel.ops.cutile.ops.cross_entropy import LigerCrossEntropyFunction
from liger_kernel.ops.cutile.ops.geglu import LigerGELUMulFunction
from liger_kernel.ops.cutile.ops.layer_norm import LigerLayerNormFunction
from liger_kernel.ops.cutile.ops.rms_norm import LigerRMSNormFunction
from liger_kernel.transformers.functional import (
    liger_cross_entropy,
    liger_fused_linear_cross_entropy,
)
from liger_kernel.transformers.model.loss_utils import LigerForCausalLMLoss
from liger_kernel.transformers.swiglu import _swiglu_dispatch

import tilebuild

LIGER_CROSS_ENTROPY_ROWS = range(1, 65537)  # saw 4 to 63
LIGER_CROSS_ENTROPY_COLUMNS = range(1000, 262401)  # saw 8 to 4096

LIGER_GELU_MUL_BATCH = range(1, 65537)  # saw 2 to 9
LIGER_GELU_MUL_ROWS = range(1, 65537)  # saw 2 to 2048
LIGER_GELU_MUL_COLUMNS = range(256, 65537, 8)  # saw 8 to 6912

LIGER_LAYER_NORM_BATCH = range(1, 65537)  # saw 2 to 4
LIGER_LAYER_NORM_ROWS = range(1, 65537)  # saw 8 to 512
LIGER_LAYER_NORM_COLUMNS = range(64, 16385, 16)  # saw 64 to 128

LIGER_RMS_NORM_BATCH = range(1, 65537)  # saw 2 to 9
LIGER_RMS_NORM_ROWS = range(1, 65537)  # saw 2 to 512
LIGER_RMS_NORM_COLUMNS = range(64, 16385, 16)  # saw 8 to 4096

LIGER_RMS_NORM_2_BATCH = range(1, 32769)  # saw 2 to 3
LIGER_RMS_NORM_2_DEPTH = range(1, 8193)  # saw 1 to 512
LIGER_RMS_NORM_2_ROWS = range(1, 65537)  # saw 8 to 512
LIGER_RMS_NORM_2_COLUMNS = range(32, 513, 16)  # saw 128 to 256

LIGER_RMS_NORM_3_ROWS = range(1, 8388625)  # saw 8 to 8388624
LIGER_RMS_NORM_3_COLUMNS = range(64, 16385, 16)  # saw 256 to 1024


LIGER_CROSS_ENTROPY_2_ROWS = range(1, 65537)  # saw 3 to 1024
LIGER_CROSS_ENTROPY_2_COLUMNS = range(1000, 262401)  # saw 3 to 32001

LIGER_FUSED_LINEAR_CROSS_ENTROPY_ROWS = range(1, 65537)  # saw 7 to 1024
LIGER_FUSED_LINEAR_CROSS_ENTROPY_COLUMNS = range(256, 16385, 32)  # saw 31 to 4096
LIGER_FUSED_LINEAR_CROSS_ENTROPY_WEIGHT_ROWS = range(1000, 262401)  # saw 123 to 4096


LIGER_FOR_CAUSAL_LM_LOSS_BATCH = range(1, 65)  # saw 2 to 3
LIGER_FOR_CAUSAL_LM_LOSS_ROWS = range(2, 8193)  # saw 333 to 512
LIGER_FOR_CAUSAL_LM_LOSS_LM_HEAD_WEIGHT_ROWS = range(1000, 262401)  # saw 128256 to 262144
LIGER_FOR_CAUSAL_LM_LOSS_HIDDEN_SIZE = range(256, 16385, 32)  # saw 1152 to 4096

SWIGLU_DISPATCH_BATCH = range(1, 65537)  # saw 2 to 6
SWIGLU_DISPATCH_ROWS = range(1, 65537)  # saw 42 to 512
SWIGLU_DISPATCH_COLUMNS = range(64, 65537, 16)  # saw 431 to 14336


class Layout(NamedTuple):
    """Where an array's elements lie in memory."""

    order: tuple[int, ...]  # its axes, the outermost first; any other is broadcast
    gaps: Mapping[int, int] = {}  # unused elements after each run along an axis
    step: int = 1
    offset: int = 0


def placed(shape: Sequence[int], layout: Layout | None) -> tuple[list[int], int, int]:
    """The strides, and the offsets of the first element and of the end."""
    order, gaps, size, offset = layout or Layout(tuple(range(len(shape))))
    strides = [0] * len(shape)
    for axis in reversed(order):
        strides[axis] = size
        size = size * shape[axis] + gaps.get(axis, 0)
    return strides, offset, offset + size


def integers(indices: Any, among: range, ordered: bool, ignored: int | None) -> Any:
    """One of `among` for each index, and now and then the value `ignored`."""
    count = len(among)
    values = indices * count // len(indices) if ordered else indices * 7919 % count
    values += among.start
    if ignored is not None:
        values[1::8] = ignored
    return values


def tensor(
    shape: Sequence[int],
    dtype: str | None,
    *,
    layout: Layout | None = None,
    grad: bool = False,
    on_host: bool = False,
    values: list[int] | None = None,
    among: range | None = None,
    ordered: bool = False,
    ignored: int | None = None,
) -> Any:
    """Random floats, unless `values` or `among` says otherwise. None with no dtype."""
    if dtype is None:
        return None
    kind, device = getattr(torch, dtype), "cpu" if on_host else "cuda"
    if values is not None:
        return torch.tensor(values, dtype=kind, device=device)
    strides, start, end = placed(shape, layout)
    if among is not None:
        flat = integers(torch.arange(end, device=device), among, ordered, ignored)
    else:
        wide = kind if kind.itemsize > 1 else torch.float16
        flat = torch.randn(end, dtype=wide, device=device)
    return flat.to(kind).as_strided(shape, strides, start).requires_grad_(grad)


def autocast(dtype: str | None) -> Any:
    kind = getattr(torch, dtype or "float16")
    return torch.autocast("cuda", kind, enabled=dtype is not None)


def backward(outputs: Any) -> None:
    if isinstance(outputs, dict):
        outputs = list(outputs.values())
    found = outputs if isinstance(outputs, (tuple, list)) else [outputs]
    found = [output for output in found if getattr(output, "requires_grad", False)]
    torch.autograd.backward(found, [torch.randn_like(output) for output in found])


@functools.cache
def say_once(text: str) -> None:
    print(text, file=sys.stderr)


@contextmanager
def unless_refused() -> Iterator[None]:
    """A library raises at a point that it does not take, and the sweep then goes on."""
    try:
        yield
    except Exception as error:
        if type(error) in (tilebuild.NoVariantError, tilebuild.DriverError):
            raise
        [place] = traceback.extract_tb(error.__traceback__, -1)
        where = f"{place.filename}:{place.lineno}: {place.line}"
        say_once(f"passed over the points that raise {type(error).__name__} at {where}")


LIGER_CROSS_ENTROPY_CASES = [
    # dtype, weight_dtype, ignore_index, lse_square_scale, label_smoothing, reduction,
    # softcap, return_z_loss
    ("bfloat16", None, -100, 0.0, 0.0, "mean", None, False),
    ("bfloat16", None, -100, 0.0, 0.0, "none", None, False),
    ("bfloat16", None, -100, 0.0, 0.0, "sum", None, False),
    ("bfloat16", None, 0, 0.0001, 0.1, "mean", 30.0, True),
    ("float32", "float32", -100, 0.0, 0.0, "none", None, False),
    ("float32", "float32", -100, 0.0, 0.1, "none", None, False),
    ("float32", None, -100, 0.0, 0.0, "mean", None, False),
    ("float32", None, -100, 0.0, 0.0, "none", None, False),
    ("float32", None, -100, 0.0, 0.0, "sum", None, False),
    ("float32", None, -100, 0.0, 0.1, "none", None, False),
    ("float32", None, 0, 0.0001, 0.1, "mean", 30.0, True),
]


@unless_refused()
def run_liger_cross_entropy(rows: int, columns: int, case: Any) -> None:
    if rows * columns >= 2**27:
        return
    (
        dtype,
        weight_dtype,
        ignore_index,
        lse_square_scale,
        label_smoothing,
        reduction,
        softcap,
        return_z_loss,
    ) = case
    input_ = tensor((rows, columns), dtype, grad=True)
    target = tensor((rows,), "int64", among=range(columns))
    weight = tensor((columns,), weight_dtype)
    outputs = LigerCrossEntropyFunction.apply(
        input_,
        target,
        weight,
        ignore_index,
        lse_square_scale,
        label_smoothing,
        reduction,
        softcap,
        return_z_loss,
    )
    backward(outputs)


LIGER_GELU_MUL_CASES = [
    # dtype, a_grad, autocast_to
    ("bfloat16", False, None),
    ("bfloat16", True, "bfloat16"),
    ("bfloat16", True, None),
    ("float16", True, None),
    ("float32", True, None),
]


@unless_refused()
def run_liger_gelu_mul(batch: int, rows: int, columns: int, case: Any) -> None:
    if batch * rows * columns >= 2**27:
        return
    dtype, a_grad, autocast_to = case
    a = tensor((batch, rows, columns), dtype, grad=a_grad)
    b = tensor((batch, rows, columns), dtype, grad=a_grad)
    with autocast(autocast_to):
        outputs = LigerGELUMulFunction.apply(a, b)
    backward(outputs)


LIGER_LAYER_NORM_DTYPE = ["bfloat16", "float16", "float32"]


@unless_refused()
def run_liger_layer_norm(batch: int, rows: int, columns: int, dtype: Any) -> None:
    if batch * rows * columns >= 2**27:
        return
    x = tensor((batch, rows, columns), dtype, grad=True)
    w = tensor((columns,), dtype, grad=True)
    b = tensor((columns,), dtype, grad=True)
    outputs = LigerLayerNormFunction.apply(x, w, b, 1e-06)
    backward(outputs)


LIGER_RMS_NORM_CASES = [
    # dtype, x_grad, w_dtype, w_grad, offset, casting_mode, in_place, autocast_to
    ("bfloat16", False, "bfloat16", False, 0.0, "llama", True, None),
    ("bfloat16", False, "bfloat16", False, 1.0, "gemma", False, None),
    ("bfloat16", False, "bfloat16", True, 0.0, "llama", True, None),
    ("bfloat16", False, "bfloat16", True, 1.0, "gemma", False, None),
    ("bfloat16", True, "bfloat16", False, 0.0, "llama", True, None),
    ("bfloat16", True, "bfloat16", False, 1.0, "gemma", False, None),
    ("bfloat16", True, "bfloat16", False, 1.0, "gemma", True, None),
    ("bfloat16", True, "bfloat16", True, 0.0, "llama", False, None),
    ("bfloat16", True, "bfloat16", True, 0.0, "llama", True, None),
    ("bfloat16", True, "bfloat16", True, 0.0, "none", False, None),
    ("bfloat16", True, "bfloat16", True, 0.0, "none", True, None),
    ("bfloat16", True, "bfloat16", True, 1.0, "gemma", False, None),
    ("bfloat16", True, "bfloat16", True, 1.0, "gemma", True, None),
    ("bfloat16", True, "float32", True, 0.0, "llama", False, "bfloat16"),
    ("bfloat16", True, "float32", True, 1.0, "gemma", False, "bfloat16"),
    ("bfloat16", True, None, True, 0.0, "llama", False, None),
    ("bfloat16", True, None, True, 0.0, "llama", True, None),
    ("bfloat16", True, None, True, 0.0, "none", False, None),
    ("bfloat16", True, None, True, 0.0, "none", True, None),
    ("bfloat16", True, None, True, 1.0, "gemma", False, None),
    ("bfloat16", True, None, True, 1.0, "gemma", True, None),
    ("float16", True, "float16", True, 0.0, "llama", True, None),
    ("float16", True, "float16", True, 1.0, "gemma", False, None),
    ("float32", True, "float32", False, 0.0, "llama", True, None),
    ("float32", True, "float32", False, 1.0, "gemma", True, None),
    ("float32", True, "float32", True, 0.0, "llama", False, None),
    ("float32", True, "float32", True, 0.0, "llama", True, "bfloat16"),
    ("float32", True, "float32", True, 0.0, "llama", True, None),
    ("float32", True, "float32", True, 0.0, "none", False, None),
    ("float32", True, "float32", True, 0.0, "none", True, None),
    ("float32", True, "float32", True, 1.0, "gemma", False, "bfloat16"),
    ("float32", True, "float32", True, 1.0, "gemma", False, None),
    ("float32", True, "float32", True, 1.0, "gemma", True, None),
    ("float32", True, None, True, 0.0, "llama", False, None),
    ("float32", True, None, True, 0.0, "llama", True, None),
    ("float32", True, None, True, 0.0, "none", False, None),
    ("float32", True, None, True, 0.0, "none", True, None),
    ("float32", True, None, True, 1.0, "gemma", False, None),
    ("float32", True, None, True, 1.0, "gemma", True, None),
]


@unless_refused()
def run_liger_rms_norm(batch: int, rows: int, columns: int, case: Any) -> None:
    if batch * rows * columns >= 2**27:
        return
    dtype, x_grad, w_dtype, w_grad, offset, casting_mode, in_place, autocast_to = case
    x = tensor((batch, rows, columns), dtype, grad=x_grad)
    w = tensor((columns,), w_dtype, grad=w_grad)
    with autocast(autocast_to), torch.set_grad_enabled(x_grad):
        outputs = LigerRMSNormFunction.apply(
            x,
            w,
            1e-06,
            offset,
            casting_mode,
            in_place,
        )
    backward(outputs)


LIGER_RMS_NORM_2_CASES = [
    # dtype, x_layout, x_grad, w_dtype, w_grad, offset, casting_mode, in_place,
    # autocast_to
    (
        "bfloat16",
        Layout((0, 2, 1, 3)),
        False,
        "bfloat16",
        True,
        1.0,
        "gemma",
        False,
        None,
    ),
    (
        "bfloat16",
        Layout((0, 2, 1, 3)),
        True,
        "bfloat16",
        False,
        1.0,
        "gemma",
        False,
        None,
    ),
    (
        "bfloat16",
        Layout((0, 2, 1, 3)),
        True,
        "bfloat16",
        True,
        1.0,
        "gemma",
        False,
        None,
    ),
    (
        "bfloat16",
        Layout((0, 2, 1, 3)),
        True,
        "float32",
        True,
        1.0,
        "gemma",
        False,
        "bfloat16",
    ),
    ("bfloat16", None, False, "bfloat16", True, 0.0, "llama", True, None),
    ("bfloat16", None, False, "bfloat16", True, 1.0, "gemma", False, None),
    ("bfloat16", None, True, "bfloat16", False, 0.0, "llama", True, None),
    ("bfloat16", None, True, "bfloat16", False, 1.0, "gemma", False, None),
    ("bfloat16", None, True, "bfloat16", True, 0.0, "llama", True, None),
    ("bfloat16", None, True, "bfloat16", True, 1.0, "gemma", False, None),
    ("bfloat16", None, True, "float32", True, 0.0, "llama", True, "bfloat16"),
    ("bfloat16", None, True, "float32", True, 1.0, "gemma", False, "bfloat16"),
    ("float16", Layout((0, 2, 1, 3)), True, "float16", True, 1.0, "gemma", False, None),
    ("float16", None, True, "float16", True, 0.0, "llama", True, None),
    ("float16", None, True, "float16", True, 1.0, "gemma", False, None),
]


@unless_refused()
def run_liger_rms_norm_2(
    batch: int,
    depth: int,
    rows: int,
    columns: int,
    case: Any,
) -> None:
    if batch * depth * rows * columns >= 2**27:
        return
    (
        dtype,
        x_layout,
        x_grad,
        w_dtype,
        w_grad,
        offset,
        casting_mode,
        in_place,
        autocast_to,
    ) = case
    x = tensor((batch, depth, rows, columns), dtype, layout=x_layout, grad=x_grad)
    w = tensor((columns,), w_dtype, grad=w_grad)
    with autocast(autocast_to), torch.set_grad_enabled(x_grad):
        outputs = LigerRMSNormFunction.apply(
            x,
            w,
            1e-06,
            offset,
            casting_mode,
            in_place,
        )
    backward(outputs)


LIGER_RMS_NORM_3_CASES = [
    # dtype, x_grad, w_grad, row_mode
    ("bfloat16", False, False, False),
    ("bfloat16", False, True, None),
    ("bfloat16", True, True, None),
    ("float16", False, True, None),
    ("float16", True, True, None),
]


@unless_refused()
def run_liger_rms_norm_3(rows: int, columns: int, case: Any) -> None:
    if rows * columns >= 2**31:
        return
    dtype, x_grad, w_grad, row_mode = case
    x = tensor((rows, columns), dtype, grad=x_grad)
    w = tensor((columns,), dtype, grad=w_grad)
    with torch.set_grad_enabled(x_grad):
        outputs = LigerRMSNormFunction.apply(x, w, 1e-06, 0.0, "llama", True, row_mode)
    backward(outputs)


LIGER_CROSS_ENTROPY_2_CASES = [
    # dtype, input_grad, ignored, ignore_index, reduction, label_smoothing,
    # lse_square_scale, softcap, return_z_loss, return_token_accuracy,
    # return_predicted_tokens
    ("bfloat16", False, -100, -100, "mean", 0.0, 0.0, None, False, False, False),
    ("bfloat16", False, -100, -100, "sum", 0.0, 0.0, None, False, False, False),
    ("bfloat16", True, -100, -100, "none", 0.0, 0.0, None, False, False, False),
    ("bfloat16", True, None, -100, "mean", 0.0, 0.0, None, False, False, False),
    ("bfloat16", True, None, -100, "none", 0.0, 0.0, None, False, False, False),
    ("bfloat16", True, None, -100, "sum", 0.0, 0.0, None, False, False, False),
    ("bfloat16", True, None, 0, "mean", 0.1, 0.0001, 30.0, True, False, False),
    ("float32", False, -100, -100, "mean", 0.0, 0.0, None, False, False, False),
    ("float32", True, -100, -100, "none", 0.0, 0.0, None, False, False, False),
    ("float32", True, None, -100, "mean", 0.0, 0.0, None, False, False, False),
    ("float32", True, None, -100, "mean", 0.0, 0.0, None, False, False, True),
    ("float32", True, None, -100, "mean", 0.0, 0.0, None, False, True, False),
    ("float32", True, None, -100, "mean", 0.0, 0.0, None, False, True, True),
    ("float32", True, None, -100, "mean", 0.0, 0.0, None, True, False, False),
    ("float32", True, None, -100, "mean", 0.0, 0.0, None, True, False, True),
    ("float32", True, None, -100, "mean", 0.0, 0.0, None, True, True, False),
    ("float32", True, None, -100, "mean", 0.0, 0.0, None, True, True, True),
    ("float32", True, None, -100, "none", 0.0, 0.0, None, False, False, False),
    ("float32", True, None, -100, "sum", 0.0, 0.0, None, False, False, False),
    ("float32", True, None, 0, "mean", 0.1, 0.0001, 30.0, True, False, False),
]


@unless_refused()
def run_liger_cross_entropy_2(rows: int, columns: int, case: Any) -> None:
    if rows * columns >= 2**27:
        return
    (
        dtype,
        input_grad,
        ignored,
        ignore_index,
        reduction,
        label_smoothing,
        lse_square_scale,
        softcap,
        return_z_loss,
        return_token_accuracy,
        return_predicted_tokens,
    ) = case
    input_ = tensor((rows, columns), dtype, grad=input_grad)
    target = tensor((rows,), "int64", among=range(columns), ignored=ignored)
    outputs = liger_cross_entropy(
        input_,
        target,
        ignore_index=ignore_index,
        reduction=reduction,
        label_smoothing=label_smoothing,
        lse_square_scale=lse_square_scale,
        softcap=softcap,
        return_z_loss=return_z_loss,
        return_token_accuracy=return_token_accuracy,
        return_predicted_tokens=return_predicted_tokens,
    )
    backward(outputs)


LIGER_FUSED_LINEAR_CROSS_ENTROPY_CASES = [
    # weight_grad, ignored, reduction
    (False, None, "mean"),
    (False, None, "sum"),
    (True, -100, "mean"),
]


@unless_refused()
def run_liger_fused_linear_cross_entropy(
    rows: int,
    columns: int,
    weight_rows: int,
    case: Any,
) -> None:
    if max(rows * columns, rows * weight_rows, columns * weight_rows) >= 2**27:
        return
    weight_grad, ignored, reduction = case
    input_ = tensor((rows, columns), "bfloat16", grad=True)
    weight = tensor((weight_rows, columns), "bfloat16", grad=weight_grad)
    target = tensor((rows,), "int64", among=range(weight_rows), ignored=ignored)
    outputs = liger_fused_linear_cross_entropy(
        input_,
        weight,
        target,
        reduction=reduction,
    )
    backward(outputs)


LIGER_FOR_CAUSAL_LM_LOSS_LM_HEAD_WEIGHT_GRAD = [False, True]


@unless_refused()
def run_liger_for_causal_lm_loss(
    batch: int,
    rows: int,
    lm_head_weight_rows: int,
    hidden_size: int,
    lm_head_weight_grad: Any,
) -> None:
    if (
        max(
            batch * rows * hidden_size,
            batch * rows * lm_head_weight_rows,
            lm_head_weight_rows * hidden_size,
        )
        >= 2**31
    ):
        return
    hidden_states = tensor((batch, rows, hidden_size), "bfloat16", grad=True)
    lm_head_weight = tensor(
        (lm_head_weight_rows, hidden_size),
        "bfloat16",
        grad=lm_head_weight_grad,
    )
    labels = tensor((batch, rows), "int64", among=range(lm_head_weight_rows))
    outputs = LigerForCausalLMLoss(
        hidden_states,
        lm_head_weight,
        labels,
        hidden_size=hidden_size,
    )
    backward(outputs)


SWIGLU_DISPATCH_CASES = [
    # dtype, a_layout, a_grad, b_layout, gate_multiplier, down_multiplier, autocast_to
    (
        "bfloat16",
        Layout((0, 1, 2), gaps={2: 16}),
        True,
        Layout((0, 1, 2), gaps={2: 16}),
        1.0,
        1.0,
        None,
    ),
    (
        "bfloat16",
        Layout((0, 1, 2), gaps={2: 1}),
        True,
        Layout((0, 1, 2), gaps={2: 1}, offset=1),
        1.0,
        1.0,
        None,
    ),
    ("bfloat16", None, False, None, 1.0, 1.0, None),
    ("bfloat16", None, True, None, 0.7, 1.3, None),
    ("bfloat16", None, True, None, 1.0, 1.0, "bfloat16"),
    ("bfloat16", None, True, None, 1.0, 1.0, None),
    ("bfloat16", None, True, None, 1.5, 0.5, None),
    ("float16", None, True, None, 1.0, 1.0, None),
    (
        "float32",
        Layout((0, 1, 2), gaps={2: 16}),
        True,
        Layout((0, 1, 2), gaps={2: 16}),
        1.0,
        1.0,
        None,
    ),
    (
        "float32",
        Layout((0, 1, 2), gaps={2: 1}),
        True,
        Layout((0, 1, 2), gaps={2: 1}, offset=1),
        1.0,
        1.0,
        None,
    ),
    ("float32", None, True, None, 0.7, 1.3, None),
    ("float32", None, True, None, 1.0, 1.0, None),
    ("float32", None, True, None, 1.5, 0.5, None),
]


@unless_refused()
def run_swiglu_dispatch(batch: int, rows: int, columns: int, case: Any) -> None:
    if batch * rows * columns >= 2**27:
        return
    (
        dtype,
        a_layout,
        a_grad,
        b_layout,
        gate_multiplier,
        down_multiplier,
        autocast_to,
    ) = case
    a = tensor((batch, rows, columns), dtype, layout=a_layout, grad=a_grad)
    b = tensor((batch, rows, columns), dtype, layout=b_layout, grad=a_grad)
    with autocast(autocast_to):
        outputs = _swiglu_dispatch(
            a,
            b,
            gate_multiplier=gate_multiplier,
            down_multiplier=down_multiplier,
        )
    backward(outputs)


if __name__ == "__main__":
    tilebuild.sweep(
        run_liger_cross_entropy,
        rows=LIGER_CROSS_ENTROPY_ROWS,
        columns=LIGER_CROSS_ENTROPY_COLUMNS,
        case=LIGER_CROSS_ENTROPY_CASES,
    )
    tilebuild.sweep(
        run_liger_gelu_mul,
        batch=LIGER_GELU_MUL_BATCH,
        rows=LIGER_GELU_MUL_ROWS,
        columns=LIGER_GELU_MUL_COLUMNS,
        case=LIGER_GELU_MUL_CASES,
    )
    tilebuild.sweep(
        run_liger_layer_norm,
        batch=LIGER_LAYER_NORM_BATCH,
        rows=LIGER_LAYER_NORM_ROWS,
        columns=LIGER_LAYER_NORM_COLUMNS,
        dtype=LIGER_LAYER_NORM_DTYPE,
    )
    tilebuild.sweep(
        run_liger_rms_norm,
        batch=LIGER_RMS_NORM_BATCH,
        rows=LIGER_RMS_NORM_ROWS,
        columns=LIGER_RMS_NORM_COLUMNS,
        case=LIGER_RMS_NORM_CASES,
    )
    tilebuild.sweep(
        run_liger_rms_norm_2,
        batch=LIGER_RMS_NORM_2_BATCH,
        depth=LIGER_RMS_NORM_2_DEPTH,
        rows=LIGER_RMS_NORM_2_ROWS,
        columns=LIGER_RMS_NORM_2_COLUMNS,
        case=LIGER_RMS_NORM_2_CASES,
    )
    tilebuild.sweep(
        run_liger_rms_norm_3,
        rows=LIGER_RMS_NORM_3_ROWS,
        columns=LIGER_RMS_NORM_3_COLUMNS,
        case=LIGER_RMS_NORM_3_CASES,
    )
    tilebuild.sweep(
        run_liger_cross_entropy_2,
        rows=LIGER_CROSS_ENTROPY_2_ROWS,
        columns=LIGER_CROSS_ENTROPY_2_COLUMNS,
        case=LIGER_CROSS_ENTROPY_2_CASES,
    )
    tilebuild.sweep(
        run_liger_fused_linear_cross_entropy,
        rows=LIGER_FUSED_LINEAR_CROSS_ENTROPY_ROWS,
        columns=LIGER_FUSED_LINEAR_CROSS_ENTROPY_COLUMNS,
        weight_rows=LIGER_FUSED_LINEAR_CROSS_ENTROPY_WEIGHT_ROWS,
        case=LIGER_FUSED_LINEAR_CROSS_ENTROPY_CASES,
    )
    tilebuild.sweep(
        run_liger_for_causal_lm_loss,
        batch=LIGER_FOR_CAUSAL_LM_LOSS_BATCH,
        rows=LIGER_FOR_CAUSAL_LM_LOSS_ROWS,
        lm_head_weight_rows=LIGER_FOR_CAUSAL_LM_LOSS_LM_HEAD_WEIGHT_ROWS,
        hidden_size=LIGER_FOR_CAUSAL_LM_LOSS_HIDDEN_SIZE,
        lm_head_weight_grad=LIGER_FOR_CAUSAL_LM_LOSS_LM_HEAD_WEIGHT_GRAD,
    )
    tilebuild.sweep(
        run_swiglu_dispatch,
        batch=SWIGLU_DISPATCH_BATCH,
        rows=SWIGLU_DISPATCH_ROWS,
        columns=SWIGLU_DISPATCH_COLUMNS,
        case=SWIGLU_DISPATCH_CASES,
    )
