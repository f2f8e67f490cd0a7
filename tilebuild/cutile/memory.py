"""The loads and stores in a kernel's IR: which arrays they touch, and what pads them."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import cuda.tile as ct
from cuda.tile._ir.core_ops import TypedConst

from tilebuild.bundle.model import Array, Param
from tilebuild.cutile.model import Access, Use
from tilebuild.cutile.signatures import indices_in_ir

_LOADS = "tile_load", "load_pointer"


def use_in(body: Any, dataflow: Any, params: Sequence[Param]) -> Use:
    def aliases(value: Any) -> int:
        """A bit for each array that the pointer or view may lead to."""
        known = dataflow.predicates.get(value.name)
        return -1 if known is None else int(known.alias_set)

    operations = list(body.traverse())
    accesses = []
    for array, index in indices_in_ir(params):
        if not isinstance(array, Array):
            continue
        own = aliases(body.params[index])
        for op in operations:
            if op.op == "get_array_list_item" and aliases(op.partition_view) & own:
                own |= aliases(op.result_vars[0])
        tile, gather, reads, writes = [0] * len(array.shape), 0, set[int](), set[int]()
        for op in operations:
            sizes = reads if op.op in _LOADS else writes
            if hasattr(op, "view") and op.op != "num_tiles" and aliases(op.view) & own:
                view = op.view.get_type()
                axes = getattr(view, "order", range(len(view.tile_shape)))
                moved = dict(zip(axes, view.tile_shape, strict=True))
                tile = [max(extent, moved.get(axis, 0)) for axis, extent in enumerate(tile)]
                sizes.add(math.prod(view.tile_shape))
            elif hasattr(op, "mask") and hasattr(op, "pointer") and aliases(op.pointer) & own:
                gather = max(gather, count := math.prod(op.pointer.get_type().shape))
                sizes.add(count)
        accesses.append(Access(tuple(tile), gather, frozenset(reads), frozenset(writes)))
    found = (any(map(test, operations)) for test in (_is_undetermined, _is_atomic, _sums_floats))
    return Use(tuple(accesses), *found)


def work_in(body: Any) -> int:
    """Each operation costs an instruction for every 128 elements of its result."""
    results = (result.get_type() for op in body.traverse() for result in op.result_vars)
    shapes = (getattr(kind, "shape", ()) for kind in results)
    return sum(1 + math.prod(n for n in shape if type(n) is int) // 128 for shape in shapes)


def pad_with_zeros(block: Any) -> None:
    """Makes every load whose padding is undetermined give zeros.

    Aligned code happens to do so, and kernels have come to rely on it. Other code does not.
    """
    operations = []
    for op in block:
        for inner in op.nested_blocks:
            pad_with_zeros(inner)
        if _is_undetermined(op) and op.op == "tile_load":
            padded = dataclasses.replace(op.view.get_type(), padding_mode=ct.PaddingMode.ZERO)
            op.view.set_type(padded, force=True)
        elif _is_undetermined(op):
            op.padding_value = zero = block.ctx.make_temp()
            zero.set_type(op.result_vars[0].get_type())
            operations.append(TypedConst(value=0, result_vars=(zero,), loc=op.loc))
        operations.append(op)
    block[:] = operations


def _is_atomic(op: Any) -> bool:
    return bool(getattr(op, "memory_order", ct.MemoryOrder.WEAK) != ct.MemoryOrder.WEAK)


def _sums_floats(op: Any) -> bool:
    """Any order gives the same minimum or maximum, and the same integer."""
    if hasattr(op, "identities"):
        steps = (x for x in op.body.traverse() if x.op in ("raw_binary_arith", "fma", "unaryop"))
        results = [x.result_var for x in steps if getattr(x, "fn", "") not in ("min", "max")]
    else:
        results = [op.result_var] if op.op.startswith("tile_mma") else []
    return any("float" in result.get_type().dtype.name for result in results)


def _is_undetermined(op: Any) -> bool:
    if op.op not in _LOADS:
        return False
    if op.result_vars[0].get_type().dtype.name == "float8_e8m0fnu":  # it has no zero
        return False
    if op.op == "load_pointer":
        return op.mask is not None and op.padding_value is None
    unchecked = op.inbounds and all(op.inbounds)
    return not unchecked and op.view.get_type().padding_mode == ct.PaddingMode.UNDETERMINED
