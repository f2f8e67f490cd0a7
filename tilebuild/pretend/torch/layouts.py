"""The dtype, shape and strides that an operator's results have on a GPU.

torch's meta rules describe its CUDA kernels, so they are asked first. The tables here hold the
operators for which an H100 was seen to differ from them; see tests/pretend/questions.py.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch._prims_common import suggest_memory_format

from tilebuild.runtime.remembering import remember


class Layout(NamedTuple):
    dtype: Any
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    size: int  # of its storage, in elements


FAILED = object()

_known: dict[Any, Any] = {}


def of_results(op: Any, args: Any, keywords: dict[str, Any]) -> Any:
    """What the operator returns, with a Layout for each tensor. It is FAILED where that depends on
    values, or the call is wrong."""
    key = op, _key(args), _key([*keywords.items()]), torch.get_default_dtype()
    if (found := _known.get(key, FAILED)) is not FAILED:
        return found
    try:
        args, keywords = mapped(_meta, args), {k: mapped(_meta, v) for k, v in keywords.items()}
        if any(argument.name == "device" for argument in op._schema.arguments):
            keywords["device"] = torch.device("meta")
        keywords.pop("generator", None)
        if op._schema.arguments[len(args) - 1].name == "out_dtype" and op._overloadname == "dtype":
            # Not every release has a rule for a matrix product with a wider result.
            op, args = op.overloadpacket.default, mapped(lambda x: x.to(args[-1]), args[:-1])
        return remember(_known, key, mapped(layout_of, corrected(op, args, op(*args, **keywords))))
    except Exception:
        return FAILED


def corrected(op: Any, args: Any, result: Any) -> Any:
    rule = _RULES.get(op.overloadpacket.__name__)
    if rule is None or any(declared.alias_info for declared in op._schema.returns):
        return result
    return mapped(lambda tensor: rule(tensor, *args), result)


def layout_of(tensor: Any) -> Layout:
    size = 1 + sum((n - 1) * step for n, step in zip(tensor.shape, tensor.stride(), strict=True))
    return Layout(tensor.dtype, tuple(tensor.shape), tensor.stride(), size * bool(tensor.numel()))


def mapped(change: Callable[[Any], Any], thing: Any) -> Any:
    if isinstance(thing, torch.Tensor | Layout):
        return change(thing)
    if isinstance(thing, tuple | list):
        return (list if isinstance(thing, list) else tuple)(mapped(change, x) for x in thing)
    return thing


def _meta(tensor: Any) -> Any:
    return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device="meta")


def _key(thing: Any) -> Any:
    if isinstance(thing, torch.Tensor):
        return thing.dtype, thing.shape, thing.stride()
    if isinstance(thing, tuple | list):
        return tuple(map(_key, thing))
    return type(thing), thing


def _contiguous(result: Any, *args: Any) -> Any:
    return result.contiguous()


def _as_cudnn(result: Any, *args: Any) -> Any:
    """It has its channels last if any operand has, but for float64."""
    operands = [x for x in args[:3] if isinstance(x, torch.Tensor) and x.ndim == result.ndim]
    forms = (suggest_memory_format(x) for x in operands if x.dtype != torch.float64)
    usual = torch.contiguous_format
    return result.contiguous(memory_format=next((f for f in forms if f != usual), usual))


_RULES: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("convolution", "convolution_backward"), _as_cudnn),
    **dict.fromkeys(("isin", "pixel_unshuffle", "rrelu_with_noise"), _contiguous),
    "nonzero": lambda result, *_: result.T.contiguous().T,
}
