"""Below autograd: runs small and integer work on the CPU, and skips the rest."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from math import prod
from typing import Any, NamedTuple

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from tilebuild.pretend.machine import Machine
from tilebuild.pretend.torch import checks, distributed, layouts, values
from tilebuild.pretend.torch.devices import place_named
from tilebuild.pretend.torch.layouts import FAILED, Layout, mapped
from tilebuild.pretend.torch.storage import (
    BLANK,
    HOST,
    PLACE,
    UNKNOWN,
    destination,
    labels,
    placing,
    tensors_in,
)

_CPU = torch.device("cpu")
_FAKE = torch._C._TorchDispatchModeKey.FAKE
_MAY_MIX = ("copy", "index", "_index", "_foreach", "_fused", "_amp", "_scaled_dot", "_ctc", "set_")
_SPARSE = torch.sparse_csr, torch.sparse_csc, torch.sparse_bsr, torch.sparse_bsc
_PRODUCTS = {"mm", "bmm", "addmm", "baddbmm", "mv", "addmv", "dot"}


class _Traits(NamedTuple):
    name: str
    passes: bool  # it makes no memory and reads none
    is_empty: bool  # it makes memory, and writes nothing to it
    takes_values: bool
    reads: bool  # the host gets a value
    is_dynamic: bool  # a result's shape may follow from values
    is_pointwise: bool
    written: tuple[tuple[int, str, frozenset[str]], ...]  # position, name and alias names


@cache
def _traits(op: Any) -> _Traits:
    name, tags = op.overloadpacket.__name__, op.tags
    is_empty = name.removeprefix("new_").startswith("empty")
    return _Traits(
        name=name,
        passes=op.is_view or torch.Tag.inplace_view in tags or name in ("set_", "resize_as_"),
        is_empty=is_empty,
        takes_values=not (is_empty or name.endswith("_like") or name.startswith("new_")),
        reads=torch.Tag.data_dependent_output in tags,
        is_dynamic=torch.Tag.dynamic_output_shape in tags,
        is_pointwise=torch.Tag.pointwise in tags,
        written=tuple(
            (index, argument.name, frozenset(argument.alias_info.before_set))
            for index, argument in enumerate(op._schema.arguments)
            if argument.alias_info and argument.alias_info.is_write
        ),
    )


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
        if torch._C._get_dispatch_mode(_FAKE) or not isinstance(op, torch._ops.OpOverload):
            return op(*args, **keywords)
        if any(cls.__torch_dispatch__ is not torch.Tensor.__torch_dispatch__ for cls in types):
            # The subclass goes first, and we see what it does with the tensors that it wraps.
            return NotImplemented
        with torch._C.DisableTorchFunction():
            if _traits(op).passes:
                return op(*args, **keywords)
            if op.namespace == "prims" and (named := _gpu_among(args)) is not None:
                with placing(named, is_fixed=True):
                    own = tuple(_CPU if isinstance(a, torch.device) else a for a in args)
                    return self.__torch_dispatch__(op, types, own, keywords)
            inputs, device = tensors_in((args, keywords)), keywords.get("device")
            if any(t.is_meta for t in inputs) or device is not None and device.type == "meta":
                return op(*args, **keywords)
            source = max((labels(tensor).get(PLACE, HOST) for tensor in inputs), default=HOST)
            if op.namespace in distributed.NAMESPACES:
                return distributed.collective(op, args, keywords, source)
            if op.namespace in ("aten", "prims") or source == HOST:
                place = destination.place
                if device is not None and device.type == "cuda":
                    place, keywords = place_named(device), {**keywords, "device": _CPU}
                elif place is None or source != HOST and not destination.is_fixed:
                    place = None if source == HOST else source
                return self._run(op, args, keywords, inputs, source != HOST, place)
        return self._run_extension(op, args, keywords)

    def _run(
        self,
        op: Any,
        args: Any,
        keywords: Any,
        inputs: list[Any],
        from_gpu: bool,
        place: int | None,
    ) -> Any:
        traits, on_gpu = _traits(op), place not in (None, HOST)
        unknown = [t for t in inputs if UNKNOWN in labels(t)] if traits.takes_values else []
        if keywords.get("pin_memory"):
            keywords = {**keywords, "pin_memory": False}
        if from_gpu:
            self._check(traits, args, inputs)
        is_large = any(map(values.is_large, inputs))
        # Any other call is ordinary work on the host, and is left to the CPU.
        is_ours = on_gpu or from_gpu or any(map(values.is_large, unknown))
        is_simple = traits.is_pointwise and not is_large and _are_alike(inputs)
        meta = layouts.of_results(op, args, keywords) if is_ours and not is_simple else FAILED
        if meta is FAILED and (traits.reads or traits.is_dynamic):
            self._note_read(traits, inputs, unknown, from_gpu)

        written = {} if not traits.written else _written(traits, args, keywords)
        outputs = [] if meta is FAILED else _layouts_in(meta)
        if meta is not FAILED:
            skips = any(values.is_large_as(x.dtype, prod(x.shape)) for x in outputs)
            skips = skips or is_large and traits.takes_values and not _gives_indices(outputs)
        else:
            skips = is_ours and is_large and bool(written) and not op._schema.returns
        skips = skips or any(BLANK in labels(t) for t in tensors_in(written))
        if not skips:
            try:
                result = op(*mapped(values.readable, args), **keywords)
            except RuntimeError as error:
                # The CPU lacks some operators, and some dtypes of others. And made-up values
                # may be such as no kernel would give.
                if on_gpu and meta is FAILED and "'CPU' backend" in str(error):
                    self._machine.refuse(f"the operator {op.name()}")
                if not on_gpu or meta is FAILED or not (unknown or _is_missing(error)):
                    raise
                result = _in_float64(op, args, keywords) if not written else None
                skips = result is None
        if skips:
            result = _made_up(op, written, meta)
        elif traits.is_empty and on_gpu:
            result.untyped_storage().fill_(0)  # so that each run takes the same path
        elif on_gpu and not written:
            result = layouts.corrected(op, args, result) if meta is FAILED else _laid(result, meta)

        for tensor in tensors_in([result]) if place is not None else ():
            if on_gpu and tensor.layout in _SPARSE:
                self._machine.refuse("a compressed sparse tensor")
            labels(tensor).setdefault(PLACE, place)  # only new memory gets a place
        if unknown or skips and not traits.is_empty:
            for tensor in tensors_in([result, written]):
                labels(tensor)[UNKNOWN] = True
        if unknown and not written:
            checks.follow(traits.name, inputs, result)
        return result

    def _check(self, traits: _Traits, args: Any, inputs: list[Any]) -> None:
        """Raises what a GPU would, where the CPU would not."""
        is_host = [t.ndim > 0 and labels(t).get(PLACE) == HOST for t in inputs]
        may_mix = traits.name.startswith(_MAY_MIX) and (not is_host[0] or "copy" in traits.name)
        if any(is_host) and not may_mix and traits.takes_values:
            raise RuntimeError(
                "Expected all tensors to be on the same device, but found at least two devices, "
                f"the pretend GPU and cpu, for {traits.name}"
            )
        if traits.name in _PRODUCTS and not (args[0].is_floating_point() or args[0].is_complex()):
            raise NotImplementedError(
                f"a GPU, and the pretend GPU, has no {traits.name} of integers"
            )

    def _note_read(self, traits: _Traits, inputs: Any, unknown: Any, from_gpu: bool) -> None:
        if from_gpu and self._machine.is_capturing:
            raise RuntimeError(
                f"{traits.name} waits for the pretend GPU, which is capturing a graph"
            )
        # Of an array and its mask or counts, only those decide the shape.
        deciding = inputs[1:] if traits.is_dynamic and inputs[1:] else inputs
        if any(tensor is other for tensor in deciding for other in unknown):
            self._machine.note_read(is_shape=traits.is_dynamic)


def _gpu_among(args: Any) -> int | None:
    """Some operators take their device by position."""
    named = (arg for arg in args if isinstance(arg, torch.device) and arg.type == "cuda")
    return next(map(place_named, named), None)


def _are_alike(inputs: list[Any]) -> bool:
    """Whether the inputs are contiguous and of one shape, as a pointwise result then is too."""
    return len({t.shape for t in inputs if t.ndim}) < 2 and all(t.is_contiguous() for t in inputs)


def _gives_indices(outputs: list[Layout]) -> bool:
    """Such as an argmax. It is worth running on made-up values, since those say where to go on."""
    return any(layout.dtype == torch.int64 for layout in outputs)


def _is_missing(error: Exception) -> bool:
    return isinstance(error, NotImplementedError) or any(
        words in str(error)
        for words in ("not implemented", "not supported", "only supported", "scalar type", "dtype")
    )


def _in_float64(op: Any, args: Any, keywords: Any) -> Any:
    with suppress(RuntimeError):
        return op(*mapped(lambda tensor: values.readable(tensor).double(), args), **keywords)


def _layouts_in(meta: Any) -> list[Layout]:
    found: list[Layout] = []
    mapped(found.append, meta)
    return found


def _laid(result: Any, meta: Any) -> Any:
    """The CPU's result, with a GPU's dtypes and strides."""
    if isinstance(meta, Layout) and isinstance(result, torch.Tensor):
        if result.shape != meta.shape:  # one that only a backward pass reads
            return values.made_up(*meta)
        if (result.dtype, result.stride()) != (meta.dtype, meta.strides):
            made = torch.empty_strided(meta.shape, meta.strides, dtype=meta.dtype, device="cpu")
            return made.copy_(result) if meta.size >= result.numel() else result
    elif isinstance(result, tuple | list) and len(result) == len(meta):
        return (list if isinstance(result, list) else tuple)(map(_laid, result, meta))
    return result


def _written(traits: _Traits, args: Any, keywords: Any) -> dict[frozenset[str], Any]:
    """The arguments that the operator writes, by the alias names in its schema."""
    return {
        aliases: args[index] if index < len(args) else keywords.get(name)
        for index, name, aliases in traits.written
    }


def _made_up(op: Any, written: dict[frozenset[str], Any], meta: Any) -> Any:
    returns = op._schema.returns

    def one(declared: Any, value: Any) -> Any:
        own = declared.alias_info and written.get(frozenset(declared.alias_info.before_set))
        if own is None:
            return mapped(lambda layout: values.made_up(*layout), value)
        if isinstance(own, torch.Tensor) and value is not FAILED and own.shape != value.shape:
            place = labels(own).get(PLACE, HOST)
            labels(own.set_(values.made_up(*value)))[PLACE] = place  # `out=` resizes
        return own

    if len(returns) < 2:
        return one(returns[0], meta) if returns else None
    return tuple(map(one, returns, meta))
