"""Runs inside a recorded process: tells which calls would share their variants.

It asks cuda-tile's front end, once for each way through a kernel, and needs no compiler.
"""

from collections.abc import Hashable, Sequence
from functools import cache
from typing import Any, NamedTuple

from tilebuild.builder.plan import basis
from tilebuild.builder.plan.families import conditions_of
from tilebuild.builder.plan.roles import roles_of
from tilebuild.bundle.constants import Constant
from tilebuild.bundle.expressions import Condition
from tilebuild.bundle.model import Annotation
from tilebuild.cutile import jit, versions
from tilebuild.cutile import kernels as cutile
from tilebuild.cutile.model import Rejected, Signature, Target, Trace, Use
from tilebuild.spec.model import ArraySpec, Spec, without_marks
from tilebuild.spec.observed import ObservedCall
from tilebuild.spec.rungs import SEEN, Role, arrays_in, assumptions, on_rung

_without_marks = cache(without_marks)


class Need(NamedTuple):
    key: Hashable  # equal for calls that a generalized kernel serves with the same variant
    kept: tuple[str, ...]  # the numbers that it cannot lift


class _Way(NamedTuple):
    serial: int
    trace: Trace
    conditions: Sequence[Condition]
    refusal: str = ""


class Needs:
    def __init__(self) -> None:
        # By all but the numbers; then by the positions of the kept ones; then by their values.
        self._ways: dict[object, dict[tuple[int, ...], dict[Hashable, list[_Way]]]] = {}
        self._roles: dict[object, Sequence[Role]] = {}
        self._count = 0

    def of(self, kernel: Any, name: str, call: ObservedCall, arch: str) -> Need:
        """Raises Rejected if the kernel does not take the call."""
        parameters, given = cutile.parameters_of(kernel), dict(call.params)
        if given.keys() != parameters.keys():
            raise Rejected(f"its parameters are now {', '.join(parameters)}")
        specs = tuple(given[parameter] for parameter in parameters)
        if versions.why_cannot_lift():  # its front end cannot be asked
            return Need((name, call), ())
        notes = parameters.values()
        numbers = [_number(spec, note) for spec, note in zip(specs, notes, strict=True)]
        pairs = zip(specs, numbers, strict=True)
        form = name, arch, *(_without_marks(s) if n is None else type(n) for s, n in pairs)
        target = Target(arch, jit.bytecode_versions()[-1])
        way = self._way(
            self._ways.setdefault((form, call.factory), {}), kernel, specs, numbers, target
        )
        if way.refusal:
            raise Rejected(way.refusal)

        trace, arrays = way.trace, tuple(arrays_in(specs))
        # The kernels of one factory are much alike, so they share their roles.
        key = form if call.factory is not None else (form, way.serial)
        if (roles := self._roles.get(key)) is None:
            found = roles_of(specs, _use(kernel, specs, target))
            roles = self._roles[key] = found or [Role.MAIN] * len(arrays)
        layout = tuple(
            _layout(a) for a, role in zip(arrays, roles, strict=True) if role is not Role.SIDE
        )
        lengths = [n for _, n in basis.values_of(trace.loop_lengths, numbers)]
        loops = tuple(lengths) if all(0 < n <= basis.SHORT for n in lengths) else None
        once = tuple(n <= 0 for _, n in basis.values_of(trace.loop_excesses, numbers))
        divisors = basis.divisors_of(numbers, trace.addressing, arrays)
        kept = tuple(n for i, n in enumerate(parameters) if trace.kept.get(i))
        return Need((way.serial, call.hints, layout, divisors, loops, once), kept)

    def _way(
        self,
        known: dict[tuple[int, ...], dict[Hashable, list[_Way]]],
        kernel: Any,
        specs: Sequence[Spec],
        numbers: basis.Numbers,
        target: Target,
    ) -> _Way:
        for kept, by_values in known.items():
            for way in by_values.get(tuple(specs[i] for i in kept), ()):
                if all(condition.holds(numbers) for condition in way.conditions):
                    return way
        from tilebuild.cutile.lifting.entry import lift

        wanted = [position for position, number in enumerate(numbers) if number is not None]
        self._count += 1
        try:
            trace = lift(kernel, on_rung(specs, "strided"), wanted, target)
            way = _Way(self._count, trace, conditions_of(trace))
        except Rejected as error:
            way = _Way(self._count, Trace(), (), f"the JIT would refuse the call: {error}")
        kept = tuple(position for position in wanted if position not in way.trace.ranges)
        known.setdefault(kept, {}).setdefault(tuple(specs[i] for i in kept), []).append(way)
        return way


def _number(spec: Spec, note: Annotation) -> int | float | None:
    return spec.number() if note.constant and isinstance(spec, Constant) else None


def _use(kernel: Any, specs: Sequence[Spec], target: Target) -> Use | None:
    from tilebuild.cutile.lowering import use_of

    try:
        return use_of(kernel, Signature("use", on_rung(specs, "strided")), target)
    except Rejected:
        return None


@cache
def _layout(spec: ArraySpec) -> Hashable:
    """All that a general variant may assume of it."""
    array = assumptions(spec, SEEN)
    return array.base, array.distinct, array.strides, array.shape[spec.contiguous :][:1]
