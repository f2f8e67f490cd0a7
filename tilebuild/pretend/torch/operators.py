"""Below autograd: runs small and integer work on the CPU, and skips the rest."""

import threading
from collections.abc import Callable
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

from tilebuild.pretend.machine import Machine
from tilebuild.pretend.torch import storage
from tilebuild.pretend.torch.storage import tensors_in

# In elements. Bytes count as weights too, since quantized models keep theirs so.
_LARGE_FLOATS, _LARGE_BYTES = 1 << 16, 1 << 22
_READS = {"_local_scalar_dense", "equal", "allclose", "nonzero", "masked_select", "_unique2"}
_UNINITIALISED = {"empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided"}
_RESHAPES = {"set_", "resize_", "resize_as_"}
_FILLS = {"fill_", "zero_"}


class Destination(threading.local):
    """Where the running torch function puts new tensors; None for where its inputs are."""

    on_gpu: bool | None = None


destination = Destination()


class Operators(TorchDispatchMode):  # type: ignore[misc]
    supports_higher_order_operators = True

    def __init__(self, machine: Machine, run_extension: Callable[..., Any]) -> None:
        super().__init__()
        self._machine, self._run_extension = machine, run_extension

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # it would import torch._dynamo, which takes seconds

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), keywords: Any = None) -> Any:
        keywords = keywords or {}
        with torch._C.DisableTorchFunction():
            inputs = [*tensors_in((args, keywords))]
            is_meta = any(t.is_meta for t in inputs) or str(keywords.get("device")) == "meta"
            from_gpu = any(map(storage.is_on_gpu, inputs))
            if types or is_meta or not isinstance(op, torch._ops.OpOverload) or op.is_view:
                return op(*args, **keywords)
            if op.namespace in ("aten", "prims") or not from_gpu:
                return self._run(op, args, keywords, inputs, from_gpu)
        return self._run_extension(op, args, keywords)

    def _run(self, op: Any, args: Any, keywords: Any, inputs: list[Any], from_gpu: bool) -> Any:
        name = op.overloadpacket.__name__
        on_gpu = from_gpu if destination.on_gpu is None else destination.on_gpu
        takes_values = name not in _UNINITIALISED and not name.endswith("_like")
        unknown = (
            takes_values and not name.startswith("new_") and any(map(storage.is_unknown, inputs))
        )
        if unknown and name in _READS:
            self._machine.note_read()
        for tensor in inputs:
            storage.locate(tensor, False)

        meta = (
            _on_meta(op, args, keywords) if _may_skip(op, inputs, on_gpu or from_gpu) else _FAILED
        )
        skips = meta is not _FAILED and any(map(_is_large, [*inputs, *tensors_in(meta)]))
        if not skips:
            try:
                result = op(*args, **keywords)
            except RuntimeError as error:  # the CPU lacks some operators for some dtypes
                skips = on_gpu and meta is not _FAILED and "not implemented" in str(error)
                if not skips:
                    raise
        if skips:
            result = _blank_result(op, args, keywords, meta)
        elif name in _UNINITIALISED and on_gpu:
            result.untyped_storage().fill_(0)  # so that each run takes the same path
        for tensor in tensors_in(result):
            storage.locate(tensor, on_gpu)
        if unknown or (skips and name not in _UNINITIALISED):
            for tensor in tensors_in([result, *_written(op, args, keywords).values()]):
                storage.forget_values(tensor)
        return result


_FAILED = object()


def _is_large(tensor: Any) -> bool:
    if tensor.is_floating_point() or tensor.is_complex():
        return bool(tensor.numel() > _LARGE_FLOATS)
    return tensor.dtype in (torch.int8, torch.uint8) and tensor.numel() > _LARGE_BYTES


def _may_skip(op: Any, inputs: list[Any], involves_gpu: bool) -> bool:
    """The host's own work on real data is done. Making and filling large tensors is not."""
    name = op.overloadpacket.__name__
    if name in _READS or name in _RESHAPES or torch.Tag.inplace_view in op.tags:
        return False
    if involves_gpu or not inputs or name in _FILLS or name in _UNINITIALISED:
        return True
    is_random = torch.Tag.nondeterministic_seeded in op.tags
    return is_random or any(_is_large(t) and storage.is_unknown(t) for t in inputs)


def _on_meta(op: Any, args: Any, keywords: Any) -> Any:
    """The result's layout. It fails where that depends on values, or the call is wrong."""

    def meta(tensor: Any) -> Any:
        return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device="meta")

    try:
        args, keywords = tree_map_only(torch.Tensor, meta, (args, keywords))
        if any(argument.name == "device" for argument in op._schema.arguments):
            keywords["device"] = torch.device("meta")
        if "generator" in keywords:
            keywords["generator"] = None
        result = op(*args, **keywords)
        if op is torch.ops.aten.convolution.default:  # cuDNN follows its operands' format
            forms = map(torch._prims_common.suggest_memory_format, args[:2])
            form = next((f for f in forms if f != torch.contiguous_format), torch.contiguous_format)
            result = result.contiguous(memory_format=form)
        return result
    except Exception:
        return _FAILED


def _written(op: Any, args: Any, keywords: Any) -> dict[frozenset[str], Any]:
    """The arguments that the operator writes, by the alias names in its schema."""
    given = {**dict(zip((a.name for a in op._schema.arguments), args, strict=False)), **keywords}
    return {
        frozenset(argument.alias_info.before_set): given.get(argument.name)
        for argument in op._schema.arguments
        if argument.alias_info and argument.alias_info.is_write
    }


def _blank_result(op: Any, args: Any, keywords: Any, meta: Any) -> Any:
    written, returns = _written(op, args, keywords), op._schema.returns

    def blank(declared: Any, value: Any) -> Any:
        own = declared.alias_info and written.get(frozenset(declared.alias_info.before_set))
        if own is None:
            return tree_map_only(torch.Tensor, storage.blank_like, value)
        if isinstance(own, torch.Tensor) and own.shape != value.shape:  # `out=` resizes
            on_gpu = storage.is_on_gpu(own)
            storage.locate(own.set_(storage.blank_like(value)), on_gpu)
        return own

    results = tuple(map(blank, returns, [meta] if len(returns) == 1 else meta or ()))
    return results[0] if len(returns) == 1 else results or None
