"""A variant's assumptions, as one flat list of checks.

Whether a variant serves a call, the wording of a miss, and what the C extension must tell apart
all come from this list. A new kind of assumption is a line in `checks_of` and one in `_RULES`.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from tilebuild.bundle.constants import Constant
from tilebuild.bundle.dtypes import per_16_bytes
from tilebuild.bundle.expressions import Argument, Condition, Operation, integer, positions_in
from tilebuild.bundle.facts import ArrayFacts, Call, ValueFacts, assumed_by_jit
from tilebuild.bundle.model import Array, Dim, Group, Lifted, Param, Refusal, Scalar, Variant

Path = tuple[int, ...]  # a parameter's position, and then the index of an item at each depth


class Check(NamedTuple):
    about: str  # a key of `_RULES`, `range`, `condition` or `grid`
    path: Path
    wanted: Any
    axis: int = -1

    def facts_in(self, call: Call) -> Any:
        facts: Any = Group(call.args)
        for index in self.path:
            facts = facts.items[index]
        return facts

    def holds(self, call: Call) -> bool:
        """The checks of type that come before this one must hold."""
        if self.about in ("range", "condition"):
            return call.satisfies(self.wanted)
        if self.about == "grid":
            return call.grid in self.wanted
        return _RULES[self.about](self.facts_in(call), self.wanted, self.axis)

    def is_about_layout(self) -> bool:
        """Whether a lower rung would drop this assumption. A fixed value stays on every rung."""
        if self.about == "extent":
            return self.wanted.value is None
        if self.about == "stride":
            return self.wanted.value in (None, 1)
        return self.about in ("base", "distinct", "empty", "padding")

    def is_about_axis(self) -> bool:
        """Whether it asks for a contiguous axis."""
        return self.about == "stride" and self.wanted.value == 1


def checks_of(variant: Variant | Refusal) -> Iterator[Check]:
    """A check of type comes before the others of its argument, and conditions come last."""
    yield from checks_of_params(variant.params)
    if isinstance(variant, Variant) and variant.jit_padding:
        # Its padding equals the JIT's only for a call that the JIT would compile in the same way.
        yield from (Check("padding", path, array) for path, array in operands_of(variant))
    yield from ranges_of(variant.params)
    for condition in (
        (*variant.lifting.conditions, *variant.lifting.loops) if variant.lifting else ()
    ):
        yield Check("condition", (min(positions_in(condition.expression)),), condition)
    if isinstance(variant, Variant) and variant.grids:
        yield Check("grid", (), variant.grids)


def checks_of_params(params: Sequence[Param]) -> Iterator[Check]:
    for position, param in enumerate(params):
        yield from _of_param((position,), param)


def ranges_of(params: Sequence[Param]) -> Iterator[Check]:
    for position, param in enumerate(params):
        if isinstance(param, Scalar) and param.lifted and param.dtype == "int32":
            for condition in _of_lifted(position, param.lifted):
                yield Check("range", (position,), condition)


def is_valid(variant: Variant | Refusal, call: Call) -> bool:
    return all(check.holds(call) for check in checks_of(variant))


def failures(checks: Iterable[Check], call: Call) -> list[Check]:
    """After a wrong type or width, an argument fails no other check."""
    failed: list[Check] = []
    for check in checks:
        if any(
            f.about in ("type", "width") and check.path[: len(f.path)] == f.path for f in failed
        ):
            continue
        if not (check.about == "padding" and failed or check.holds(call)):
            failed.append(check)
    return failed


def shortfalls(variant: Variant, call: Call) -> Iterator[Check]:
    """What the JIT would assume of the call's operands, and this valid variant does not."""
    for path, array in operands_of(variant):
        facts = Check("type", path, array).facts_in(call)
        yield from (check._replace(path=path) for check in _unassumed(facts, array))


def operands_of(variant: Variant) -> list[tuple[Path, Array]]:
    """Its arrays, without the side arrays."""
    types = (check for check in checks_of_params(variant.params) if check.about == "type")
    arrays = ((check.path, check.wanted) for check in types if isinstance(check.wanted, Array))
    return [pair for index, pair in enumerate(arrays) if index not in variant.side_arrays]


def watched_by(checks: Iterable[Check]) -> set[int]:
    """The numbers that a key must hold by value. It always tells a stride of 1 from the others."""
    words: set[int | None] = set()
    for check in checks:
        if check.about == "value":
            words.add(check.wanted.word())
        elif check.about in ("extent", "stride") and not check.is_about_axis():
            words.add(check.wanted.value)
    return {word for word in words if word is not None}


def _of_param(path: Path, param: Param) -> Iterator[Check]:
    yield Check("type", path, param)
    if isinstance(param, Group):
        for index, item in enumerate(param.items):
            yield from _of_param((*path, index), item)
    elif isinstance(param, Array):
        yield from _of_array(path, param)
    else:
        yield Check("value" if isinstance(param, Constant) else "width", path, param)


def _of_array(path: Path, array: Array) -> Iterator[Check]:
    if not array.wide:
        yield Check("span", path, array)
    yield from (Check("stride", path, d, i) for i, d in enumerate(array.strides) if d != Dim())
    if array.base > 1:
        # Aligned code may copy through a tensor map, and one of extent 0 is an illegal instruction.
        yield Check("empty", path, array)
        yield Check("base", path, array)
    if array.distinct:
        yield Check("distinct", path, array)
    yield from (Check("extent", path, d, i) for i, d in enumerate(array.shape) if d != Dim())


def _of_lifted(position: int, values: Lifted) -> Iterator[Condition]:
    own = Argument(position, "int")
    if (values.low, values.high) != (None, None):
        yield Condition(own, values.low, values.high)
    if values.divisor > 1:  # a power of two
        yield Condition(Operation("and", (own, integer(values.divisor - 1))), 0, 0)
    if values.at_most is not None:
        yield Condition(Operation("sub", (own, Argument(values.at_most, "int"))), None, 0)


def _unassumed(facts: ArrayFacts, array: Array) -> Iterator[Check]:
    if facts.empty:
        return
    jit, vector = assumed_by_jit(facts), Dim(None, per_16_bytes(array.dtype))
    for axis, stride in enumerate(jit.strides):
        if not array.strides[axis].implies(stride):
            yield Check("stride", (), stride, axis)
        # The JIT tests extents for 16 elements, but it is 16 bytes that make code fast.
        is_round = stride.value == 1 and jit.shape[axis].divisor > 1
        if is_round and not array.shape[axis].implies(vector):
            yield Check("extent", (), vector, axis)
    if jit.base > array.base:
        yield Check("base", (), array)
    if jit.distinct and not array.distinct and array.shape:
        yield Check("distinct", (), array)


def _has_type(facts: Any, param: Param, axis: int) -> bool:
    if isinstance(param, Group):
        form = param.cls, param.fields, len(param.items)
        return isinstance(facts, Group) and (facts.cls, facts.fields, len(facts.items)) == form
    if isinstance(param, Array):
        kind = param.dtype, param.is_list, len(param.shape)
        return isinstance(facts, ArrayFacts) and (*facts[:2], len(facts.shape)) == kind
    if isinstance(param, Scalar):
        return isinstance(facts, ValueFacts) and param.dtype.startswith(facts.actual.kind)
    return isinstance(facts, ValueFacts)


# Each gets the facts of one argument, what is wanted of it, and an axis.
_RULES: dict[str, Callable[[Any, Any, int], bool]] = {
    "type": _has_type,
    "value": lambda facts, constant, _: facts.constant == constant,
    "width": lambda facts, scalar, _: scalar.dtype in facts.scalars,
    "span": lambda facts, *_: facts.fits_int32 and facts.span_fits_int32,
    "stride": lambda facts, dim, i: facts.strides[i] is None or facts.strides[i].implies(dim),
    "extent": lambda facts, dim, i: facts.shape[i].implies(dim),
    "empty": lambda facts, *_: not facts.empty,
    "base": lambda facts, array, _: facts.empty or facts.base % array.base == 0,
    "distinct": lambda facts, *_: facts.distinct,
    "padding": lambda facts, array, _: not any(_unassumed(facts, array)),
}
