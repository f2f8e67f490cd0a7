"""The ways that calls take through a kernel. Parameters go by position."""

from collections.abc import Hashable, Sequence, Set
from dataclasses import dataclass
from functools import cached_property

from tilebuild.bundle.constants import Constant
from tilebuild.bundle.expressions import Argument, Condition
from tilebuild.cutile.model import Trace, Use
from tilebuild.spec.model import Spec, without_marks

_LEAST, _MOST = -(2**31), 2**31 - 1  # a lifted integer is an int32


@dataclass(frozen=True, eq=False)
class Way:
    """What the front end said of one call. It would say the same of each call that has the same
    types and kept constants, and whose lifted constants meet the conditions."""

    trace: Trace = Trace()  # noqa: RUF009 (it is a tuple)
    use: Use | None = None
    refusal: str = ""

    @cached_property
    def conditions(self) -> tuple[Condition, ...]:
        if self.trace.lifting is None:
            return ()
        ranges = []
        for position, example in self.trace.lifting.example:
            low, high, *_ = self.trace.ranges[position]
            ends = _LEAST if low is None else low, _MOST if high is None else high
            ranges += [Condition(Argument(position, "int"), *ends)] * (example.kind == "int")
        return *ranges, *self.trace.lifting.conditions


class Ways:
    """Those that are known so far, for calls of one kernel."""

    def __init__(self, liftable: Set[int]) -> None:
        self._liftable = sorted(liftable)
        # By form; then by the positions of the kept numbers; then by the values of those.
        self._known: dict[Hashable, dict[tuple[int, ...], dict[Hashable, list[Way]]]] = {}

    def wanted(self, specs: Sequence[Spec]) -> list[int]:
        """The numbers of this call that the front end should try to lift."""
        pairs = ((i, specs[i]) for i in self._liftable)
        return [i for i, s in pairs if isinstance(s, Constant) and s.kind in ("int", "float")]

    def find(self, specs: Sequence[Spec]) -> Way | None:
        numbers = numbers_in(specs)
        for kept, by_values in self._known.get(self._form(specs), {}).items():
            for way in by_values.get(tuple(specs[i] for i in kept), ()):
                if all(condition.holds(numbers) for condition in way.conditions):
                    return way
        return None

    def add(self, specs: Sequence[Spec], way: Way) -> Way:
        kept = tuple(i for i in self.wanted(specs) if i not in way.trace.ranges)
        by_values = self._known.setdefault(self._form(specs), {}).setdefault(kept, {})
        by_values.setdefault(tuple(specs[i] for i in kept), []).append(way)
        return way

    def hunch(self, specs: Sequence[Spec]) -> Hashable:
        """Equal for calls that are likely to take one way, going by the ways known so far."""
        form = self._form(specs)
        return form, *(specs[i] for i in min(self._known.get(form, [()]), key=len))

    def _form(self, specs: Sequence[Spec]) -> Hashable:
        """The call without its marks, and with only the type of each number that may be lifted."""
        wanted = self.wanted(specs)
        return tuple(
            spec.kind if i in wanted and isinstance(spec, Constant) else without_marks(spec)
            for i, spec in enumerate(specs)
        )


def numbers_in(specs: Sequence[Spec]) -> list[int | float | None]:
    return [spec.number() if isinstance(spec, Constant) else None for spec in specs]
