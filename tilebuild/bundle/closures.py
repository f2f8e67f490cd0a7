"""Variants for the kernels that one factory makes, whatever numbers they close over.

Such a variant is *open*: its `params` go on with those numbers, as constants that are kept or
lifted. For one kernel they are known, and putting them in gives an ordinary variant.
"""

from collections.abc import Iterable, Sequence

from tilebuild.bundle import checks
from tilebuild.bundle.constants import Constant, constant_of
from tilebuild.bundle.expressions import (
    Argument,
    Condition,
    Expression,
    Lifting,
    Operation,
    Undefined,
    evaluate,
)
from tilebuild.bundle.facts import call_like
from tilebuild.bundle.identity import KernelId
from tilebuild.bundle.model import FileRef, Param, Refusal, Scalar, Variant
from tilebuild.bundle.reader import Bundle


def bound(variant: Variant, numbers: Sequence[Constant]) -> Variant | None:
    """The open variant for the kernel that closes over these numbers, if it serves that."""
    if found := put_in(variant.params, variant.lifting, numbers):
        return variant._replace(params=found[0], lifting=found[1], unbound=variant)
    return None


def bound_refusals(refusals: Iterable[Refusal], numbers: Sequence[Constant]) -> tuple[Refusal, ...]:
    pairs = ((refusal, put_in(refusal.params, refusal.lifting, numbers)) for refusal in refusals)
    return tuple(r._replace(params=found[0], lifting=found[1]) for r, found in pairs if found)


def put_in(
    params: tuple[Param, ...], lifting: Lifting | None, numbers: Sequence[Constant]
) -> tuple[tuple[Param, ...], Lifting | None] | None:
    arity = len(params) - len(numbers)
    call, closed = call_like(numbers), params[arity:]
    own = *checks.checks_of_params(closed), *checks.ranges_of(closed)
    if not all(check.holds(call) for check in own):
        return None
    if lifting is None:
        return params[:arity], None

    def known(expression: Expression) -> Expression:
        if isinstance(expression, Argument) and expression.position >= arity:
            return numbers[expression.position - arity]
        if not isinstance(expression, Operation):
            return expression
        made = Operation(expression.name, tuple(map(known, expression.operands)))
        is_known = all(isinstance(operand, Constant) for operand in made.operands)
        return constant_of(evaluate(made, ())) or made if is_known else made

    def left(conditions: Sequence[Condition]) -> tuple[Condition, ...]:
        found = [condition._replace(expression=known(condition[0])) for condition in conditions]
        if not all(c.holds(()) for c in found if isinstance(c.expression, Constant)):
            raise Undefined
        return tuple(c for c in found if not isinstance(c.expression, Constant))

    # The lifted numbers are passed after the kernel's own parameters, and before what is computed.
    passed = ((n, p.dtype) for n, p in zip(numbers, closed, strict=True) if isinstance(p, Scalar))
    try:
        return params[:arity], Lifting(
            example=tuple(pair for pair in lifting.example if pair[0] < arity),
            conditions=left(lifting.conditions),
            computed=(*passed, *((known(value), dtype) for value, dtype in lifting.computed)),
            loops=left(lifting.loops),
        )
    except Undefined:
        return None


class BoundBundle(Bundle):
    """One of a bundle's `factories`, as a bundle whose only kernel closes over given numbers."""

    def __init__(
        self,
        whole: Bundle,
        factory: KernelId,
        name: KernelId,
        fingerprint: str | None,
        numbers: Sequence[Constant],
    ) -> None:
        """`fingerprint` is the kernel's own, if its open one is the factory's."""
        vars(self).update(vars(whole))
        self._whole, self._numbers, self._shards = whole, numbers, {}
        self.kernels = {name: whole.factories[factory]._replace(fingerprint=fingerprint)}
        refusals = bound_refusals((entry := whole.entry(factory)).refusals, numbers)
        self._entries = {name: entry._replace(name=name, closure=(), refusals=refusals)}

    def _shard(self, ref: FileRef) -> list[Variant]:
        if ref not in self._shards:
            found = (bound(variant, self._numbers) for variant in self._whole._shard(ref))
            self._shards[ref] = [*filter(None, found)]
        return self._shards[ref]
