"""CUDA's autocast, which torch applies only to tensors that are really on a GPU."""

from functools import cache
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from tilebuild.pretend.torch.storage import is_on_gpu, tensors_in

# torch tells which operators autocast handles, but not how. Those not named here run in float32.
_LOWERED = {
    *("addbmm", "addmm", "addmv", "addr", "baddbmm", "bmm", "chain_matmul", "einsum", "linear"),
    *("linalg_multi_dot", "linalg_vecdot", "matmul", "mm", "mv", "prelu"),
    *("scaled_dot_product_attention", "gru_cell", "lstm_cell", "rnn_relu_cell", "rnn_tanh_cell"),
}
_WIDEST = {
    *("addcdiv", "addcmul", "atan2", "bilinear", "cross", "dot", "grid_sampler", "index_put"),
    *("scatter_add", "tensordot", "vdot"),
}
# Python names, and functions that are made of such an operator.
_OPERATORS = {
    **dict.fromkeys(("__matmul__", "__rmatmul__", "multi_head_attention_forward"), "matmul"),
    **dict.fromkeys(("__pow__", "__rpow__", "square"), "pow"),
    **dict.fromkeys(("__rdiv__", "__rtruediv__"), "reciprocal"),
    **dict.fromkeys(("cross_entropy", "softmin"), "log_softmax"),
    "normalize": "norm",
    "interpolate": "upsample_nearest2d",
    "grid_sample": "grid_sampler",
}


def cast(name: str, args: Any, keywords: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """The arguments of the torch function `name`, as autocast would pass them on."""
    name = _OPERATORS.get(name, name)
    if name not in _handled() or keywords.get("out") is not None or keywords.get("dtype"):
        return args, keywords
    eligible = [tensor for tensor in tensors_in((args, keywords)) if _is_eligible(tensor)]
    dtype = torch.get_autocast_dtype("cuda")
    if name in _WIDEST:
        dtype = torch.float32 if any(t.dtype == torch.float32 for t in eligible) else dtype
    elif name not in _LOWERED and not name.startswith("conv"):
        dtype = torch.float32

    def converted(tensor: Any) -> Any:
        return tensor.to(dtype) if _is_eligible(tensor) else tensor

    args, keywords = tree_map_only(torch.Tensor, converted, (args, keywords))
    return args, keywords


@cache
def _handled() -> set[str]:
    names = torch._C._dispatch_get_registrations_for_dispatch_key("AutocastCUDA")
    return {name.removeprefix("aten::").partition(".")[0] for name in names}


def _is_eligible(tensor: Any) -> bool:
    return tensor.is_floating_point() and tensor.dtype != torch.float64 and is_on_gpu(tensor)
