"""Decides which constants of a call to lift, and for which values."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import zip_longest
from typing import Any

from tilebuild.bundle.constants import Constant
from tilebuild.bundle.model import Lifted, Param, Scalar
from tilebuild.cutile import kernels
from tilebuild.cutile.lifting.intervals import Inexact, Interval, limits
from tilebuild.cutile.lifting.trace import Trace, line_of
from tilebuild.cutile.model import Lifting, Rejected, Target

# The values that each constant must serve; None for a float, which must serve all.
Wanted = Mapping[str, tuple[int, int] | None]
Box = dict[str, Interval]

_INT32 = limits("int32")


def lift(kernel: Any, params: Sequence[Param], wanted: Wanted, target: Target) -> Lifting:
    """As many of `wanted` as can be, the first before the later. `params` is one real call."""
    proof, kept = _Proof(kernel, params, target), {}
    try:
        return proof.lifting(wanted)
    except Inexact:
        lifting = Lifting({}, {})
    for name in wanted:
        try:
            lifting = proof.lifting({n: wanted[n] for n in (*lifting.lifted, name)})
        except Inexact as error:
            kept[name] = str(error)
    return lifting._replace(kept=kept)


def holds(kernel: Any, params: Sequence[Param], wanted: Wanted, target: Target) -> bool:
    try:
        return bool(_Proof(kernel, params, target).lifting(wanted))
    except (Inexact, Rejected):
        return False


class _Proof:
    def __init__(self, kernel: Any, params: Sequence[Param], target: Target) -> None:
        self._kernel, self._target = kernel, target
        self._params = dict(zip(kernels.parameters_of(kernel), params, strict=True))
        self._call = self._trace({})

    def lifting(self, wanted: Wanted) -> Lifting:
        hull = {name: Interval(*values) for name, values in wanted.items() if values}
        if any(x.low < _INT32.low or x.high > _INT32.high for x in hull.values()):
            raise Inexact("it does not fit int32")
        try:
            general = self._trace(
                {name: Scalar("int32" if name in hull else "float32", Lifted()) for name in wanted}
            )
        except Rejected as error:
            raise Inexact(f"the front end needs a constant: {error}".partition("\n")[0]) from None
        own = {n: int(c.text) for n in hull if isinstance(c := self._params[n], Constant)}
        general.values(hull)
        _compare(general, self._call, own)
        box = _widest(general, hull)
        for values in _samples(hull, box):
            with suppress(Rejected):  # then the JIT has no result to differ from
                constants = {name: Constant("int", str(value)) for name, value in values.items()}
                _compare(general, self._trace(constants), values)
        lifted = {name: _as_lifted(box[name]) if name in box else Lifted() for name in wanted}
        return Lifting(lifted, {}, general.addressing(), general.looping(), general.block_loops())

    def _trace(self, changes: Mapping[str, Param]) -> Trace:
        return Trace(self._kernel, [*{**self._params, **changes}.values()], self._target)


def _compare(general: Trace, constant: Trace, values: Mapping[str, int]) -> None:
    box = {name: Interval(value, value) for name, value in values.items()}
    for ours, theirs in zip_longest(general.rest(box), constant.rest({})):
        if ours is None or theirs is None or ours[1] != theirs[1]:
            place = line_of((ours or theirs)[0])
            raise Inexact(f"{place} has another dtype or other code with a run-time value")


def _samples(hull: Box, box: Box) -> Iterator[dict[str, int]]:
    """The ends of the rows' values and of the range, and the values that code likes to test."""
    picks = [[x.low for x in hull.values()], [x.high for x in hull.values()]]
    picks += [[min(max(n, x.low), x.high) for x in box.values()] for n in (*_INT32, 0, 1)]
    return (dict(zip(box, pick, strict=True)) for pick in dict.fromkeys(map(tuple, picks)) if pick)


def _widest(general: Trace, hull: Box) -> Box:
    """Upwards first, since sizes grow. All grow by one factor, so that none takes all the room."""

    def is_exact(box: Box) -> bool:
        with suppress(Inexact):
            return general.values(box) is not None
        return False

    def grown(box: Box, names: Sequence[str], end: str, amount: int) -> Box:
        def moved(x: Interval) -> Interval:
            if end == "low":
                return x._replace(low=max(x.low - amount, _INT32.low))
            step = amount * max(x.high, 1) // 16 if len(names) > 1 else amount
            return x._replace(high=min(x.high + step, _INT32.high))

        return {name: moved(x) if name in names else x for name, x in box.items()}

    box = dict(hull)
    # Down to 1 before the rest: a divisor or a step must stop there, and a size needs no less.
    for name in hull:
        lowered = {**box, name: box[name]._replace(low=min(box[name].low, 1))}
        box = lowered if is_exact(lowered) else box
    moves = [([*hull], "high"), *(([n], end) for end in ("high", "low") for n in hull)]
    for names, end in moves:
        low, high = 0, 1 << 36
        if is_exact(grown(box, names, end, high)):
            low = high
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (
                (middle, high) if is_exact(grown(box, names, end, middle)) else (low, middle)
            )
        box = grown(box, names, end, low)
    return box


def _as_lifted(values: Interval) -> Lifted:
    """A scalar's own type checks the ends of int32."""
    low, high = (None if end == most else end for end, most in zip(values, _INT32, strict=True))
    return Lifted(low, high)
