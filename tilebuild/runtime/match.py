"""The rules: whether a variant is valid for a call, and how the call's values are passed to it."""

import struct
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from tilebuild.bundle.constants import Constant
from tilebuild.bundle.dtypes import per_16_bytes
from tilebuild.bundle.model import Array, Dim, Group, Lifted, Param, Scalar, Variant, leaves
from tilebuild.runtime.facts import ArrayFacts, Call, Facts, ValueFacts, integers_among


class Objection(NamedTuple):
    """An assumption of a variant that does not hold for a call."""

    path: str
    about: str  # type, value, range, width, empty, base, distinct, extent, stride or padding
    facts: Any
    wanted: Any
    axis: int = -1

    def is_about_layout(self) -> bool:
        """Whether a lower rung would drop this assumption; a fixed value stays on every rung."""
        if self.about == "extent":
            return self.wanted.value is None
        if self.about == "stride":
            return self.wanted.value in (None, 1)
        return self.about in ("base", "distinct", "empty", "padding")

    def is_about_axis(self) -> bool:
        """Whether the array is not contiguous where the variant is."""
        return self.about == "stride" and self.wanted.value == 1


def objections(
    names: Sequence[str], params: Sequence[Param], args: Sequence[Facts]
) -> Iterator[Objection]:
    for path, param, facts in zip(names, params, args, strict=True):
        if isinstance(param, Array):
            yield from _array_objections(path, param, facts)
        elif isinstance(param, Group):
            if isinstance(facts, Group) and _form(facts) == _form(param):
                inner = [f"{path}.{field}" for field in param.fields]
                inner = inner or [f"{path}[{index}]" for index in range(len(param.items))]
                yield from objections(inner, param.items, facts.items)
            else:
                yield Objection(path, "type", facts, param)
        elif not isinstance(facts, ValueFacts):
            yield Objection(path, "type", facts, param)
        elif isinstance(param, Constant):
            if facts.constant != param:
                yield Objection(path, "value", facts, param)
        elif param.dtype not in facts.scalars:
            narrow = facts.actual.kind == "int" and param.dtype.startswith("int")
            about = "type" if not narrow else "range" if param.lifted else "width"
            yield Objection(path, about, facts, param)
        elif param.lifted and param.dtype == "int32" and not _is_in(facts, param.lifted, args):
            yield Objection(path, "range", facts, param)


def _is_in(facts: ValueFacts, values: Lifted, args: Sequence[Facts]) -> bool:
    is_ordered = values.at_most is None or is_at_most(facts, args[values.at_most])
    return is_ordered and values.admits(int(facts.actual.text))


def is_at_most(first: Facts, second: Facts) -> bool:
    """False unless both are integers."""
    numbers = integers_among([first, second])
    return len(numbers) == 2 and numbers[0] <= numbers[1]


def objections_to(names: Sequence[str], variant: Variant, call: Call) -> list[Objection]:
    """Empty if the variant is valid for the call."""
    found = list(objections(names, variant.params, call.args))
    if variant.exact and not found:
        # Its padding is the JIT's only for a call that the JIT would compile in the same way.
        return [unused._replace(about="padding") for unused in shortfalls(names, variant, call)]
    return found


def shortfalls(names: Sequence[str], variant: Variant, call: Call) -> Iterator[Objection]:
    """What the JIT would assume of the call's operands, and this valid variant does not."""
    arrays = (
        (name, array, facts)
        for name, param, arg in zip(names, variant.params, call.args, strict=True)
        for array, facts in zip(leaves([param]), leaves([arg]), strict=True)
        if isinstance(array, Array) and isinstance(facts, ArrayFacts)
    )
    for place, (name, array, facts) in enumerate(arrays):
        if place in variant.side_arrays or facts.empty:
            continue
        vector = Dim(None, per_16_bytes(array.dtype))
        for axis, (known, assumed) in enumerate(zip(facts.strides, array.strides, strict=True)):
            best = Dim(1) if known and known.value == 1 else vector
            if known and known.implies(best) and not assumed.implies(best):
                yield Objection(name, "stride", facts, best, axis)
            # The JIT tests extents for 16 elements, and it is 16 bytes that make code fast.
            is_round = best.value and facts.shape[axis].divisor == 16
            if is_round and not array.shape[axis].implies(vector):
                yield Objection(name, "extent", facts, vector, axis)
        if facts.base > array.base:
            yield Objection(name, "base", facts, array)
        if facts.distinct and not array.distinct and array.shape:
            yield Objection(name, "distinct", facts, array)


def recipe(params: Sequence[Param], call: Call) -> tuple[bytes, bytes]:
    """For the C extension: what fits each replaceable stride, and each parameter's value slot."""
    fits = [0] * call.key_size
    slots: list[int] = []
    facts: Any
    for param, facts in zip(leaves(params), leaves(call.args), strict=True):
        if isinstance(param, Scalar):
            slots.append(facts.slot)
        elif isinstance(param, Array):
            rank = len(param.shape)
            slots += range(facts.slot, facts.slot + (2 if param.is_list else 1 + 2 * rank))
            for place, stride in enumerate(param.strides, facts.key_place + 1 + rank):
                fits[place] = stride.divisor if stride.value is None else -stride.value
    return struct.pack(f"{len(fits)}q", *fits), struct.pack(f"{len(slots)}q", *slots)


def _form(group: Group[object]) -> tuple[Any, ...]:
    return group.cls, group.fields, len(group.items)


def _array_objections(path: str, array: Array, facts: Facts) -> Iterator[Objection]:
    if not (
        isinstance(facts, ArrayFacts)
        and (facts.dtype, facts.is_list) == (array.dtype, array.is_list)
        and len(facts.shape) == len(array.shape)
    ):
        yield Objection(path, "type", facts, array)
        return
    if not (array.wide or facts.fits_int32 and facts.span_fits_int32):
        yield Objection(path, "width", facts, array)
    known: Dim | None
    for axis, (known, wanted) in enumerate(zip(facts.strides, array.strides, strict=True)):
        if known is not None and not known.implies(wanted):
            yield Objection(path, "stride", facts, wanted, axis)
    # Aligned code may copy through a tensor map, and one of extent 0 is an illegal instruction.
    if facts.empty and array.base > 1:
        yield Objection(path, "empty", facts, array)
    elif facts.base % array.base:
        yield Objection(path, "base", facts, array)
    if array.distinct and not facts.distinct:
        yield Objection(path, "distinct", facts, array)
    for axis, (extent, wanted) in enumerate(zip(facts.shape, array.shape, strict=True)):
        if not extent.implies(wanted):
            yield Objection(path, "extent", facts, wanted, axis)
