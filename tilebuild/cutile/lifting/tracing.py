"""One run of the front end in which some constants are symbols."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from tilebuild.bundle.constants import Constant
from tilebuild.bundle.expressions import (
    LARGEST,
    Argument,
    Computed,
    Condition,
    Lifting,
    widest_literal,
)
from tilebuild.bundle.model import Lifted, Param, Scalar
from tilebuild.cutile import signatures
from tilebuild.cutile.lifting import flow, folding, holes, intervals, loops
from tilebuild.cutile.lifting.symbols import Path

_MOST_COMPUTED = 64


class Tracer:
    def __init__(self, params: Sequence[Param], example: Mapping[int, Constant]) -> None:
        """`example` has the value of each constant to lift, by position."""
        self._params, self._example = params, example
        args = [example[i].number() if i in example else None for i in range(len(params))]
        self.path = Path(args, folding.explain)

    def constraints(self) -> dict[int, Any]:
        """What the front end is given for those parameters."""
        return {i: signatures.constant_holding(self.path.argument(i)) for i in self._example}

    def finish(self, body: Any) -> tuple[dict[int, Lifted], Lifting]:
        """Takes the IR that the front end made. The result holds only if `path.kept` is empty."""
        holes.tidy(body)
        for expression, why in flow.unsafe_uses(body):
            self.path.keep(expression, why)
        computed = holes.computed_in(body)
        for expression, _ in computed[_MOST_COMPUTED:]:
            self.path.keep(expression, f"more than {_MOST_COMPUTED} values are computed from it")
        integers = (i for i, constant in self._example.items() if constant.kind == "int")
        found, conditions = intervals.shortened(self.path.conditions, self.path.args, integers)
        ranges = dict.fromkeys(self._example, Lifted())
        for position, (low, high) in found.items():
            if low == high:  # this path is for that value alone
                self.path.keep(Argument(position, "int"), self.path.read.get(position, ""))
            # A scalar's own type checks the ends of int32.
            least, most = intervals.INT32
            ranges[position] = Lifted(None if low == least else low, None if high == most else high)
        lifting = Lifting((*sorted(self._example.items()),), (*conditions,), computed)
        for expression in lifting.expressions():
            if widest_literal(expression) > LARGEST:
                self.path.keep(expression, "it meets a number that is too large for a launch")
        return ranges, lifting

    def make_parameters(
        self, body: Any, known: list[Any], assumed: tuple[Condition, ...]
    ) -> Lifting:
        """Adds the parameters to the IR, and to `known`, which is what the optimizer is told. The
        result and the ranges in the params say for which calls the code is right."""
        ranges, lifting = self.finish(body)
        if self.path.kept:
            why = next(iter(self.path.kept.values())) or "the kernel tests for its value"
            raise ValueError(f"a constant that was lifted cannot be with this layout: {why}")
        scalars = {i: p for i in self._example if isinstance(p := self._params[i], Scalar)}
        stated = {i: scalar.lifted or Lifted() for i, scalar in scalars.items()}
        narrower = (
            Condition(Argument(i, "int"), *x[:2])
            for i, x in ranges.items()
            if x[:2] != stated[i][:2]
        )
        lifting = lifting._replace(conditions=(*narrower, *lifting.conditions), loops=assumed)

        loops.shorten(body, assumed)
        divisors = {i: values.divisor for i, values in stated.items()}
        own: Iterable[tuple[int, Computed]] = (
            (i, (Argument(i, self._example[i].kind), scalars[i].dtype)) for i in sorted(scalars)
        )
        made: dict[Computed, Any] = {}
        last = len(self._params)
        for position, value in *own, *((last, value) for value in lifting.computed):
            expression, dtype = value
            made[value] = holes.parameter(body.ctx, dtype)
            divisor = holes.divisor_of(expression, divisors, lifting.conditions)
            index = (
                len(known) if position == last else signatures.count_passed(self._params[:position])
            )
            known.insert(
                index, ((made[value],), signatures.scalar(dtype, divisor if "int" in dtype else 1))
            )
        body.params = tuple(value for values, _ in known for value in values)
        holes.fill(body, made)
        for band in (condition for condition in assumed if condition.is_band):
            holes.cap(body, made[band.expression, "int32"], band.ends[1])
        return lifting
