"""What a caller may vary of a generalized kernel's constants, and what not, for `plan` to show."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from tilebuild.builder.frontend.messages import KernelInfo
from tilebuild.builder.plan.families import Family, values_at
from tilebuild.bundle.constants import Constant
from tilebuild.bundle.expressions import positions_in
from tilebuild.bundle.model import is_constant
from tilebuild.spec.formulas import condition_text
from tilebuild.spec.writer import lifted_text, spec_text

_MANY_VALUES, _MOST_SHOWN = 4, 8


@dataclass
class Outcome:
    """Each part goes by the parameter's name."""

    lifted: dict[str, set[str]] = field(default_factory=dict)  # for which values
    kept: dict[str, str] = field(default_factory=dict)  # why, and what follows from it
    crowded: dict[str, int] = field(default_factory=dict)  # kept, with this many values


def outcome_of(info: KernelInfo, families: Sequence[Family]) -> Outcome:
    outcome, names = Outcome(), [*info.parameters]
    widest = [family for family in families if not family.has_reserve]
    for position, name in enumerate(names):
        for trace in (family.trace for family in widest if position in family.trace.ranges):
            conditions = trace.lifting.conditions if trace.lifting else ()
            own = (c for c in conditions if position in positions_in(c.expression))
            tests = " and ".join(condition_text(condition, names) for condition in own)
            text = lifted_text(trace.ranges[position]) + (tests and f" where {tests}")
            outcome.lifted.setdefault(name, set()).add(text)

        keeping = [family for family in widest if position not in family.trace.ranges]
        calls = (call for family in keeping for call in family.calls)
        values = [*filter(is_constant, values_at(position, calls))]
        if not values or not info.parameters[name].constant:
            continue
        reasons = (
            family.trace.kept.get(position, "only numbers can be lifted") for family in keeping
        )
        why = next(filter(None, reasons), "the kernel tests for that very value")
        texts = sorted(map(spec_text, values), key=lambda text: (len(text), text))
        shown = ", ".join(texts[:_MOST_SHOWN]) + f" and {len(texts) - _MOST_SHOWN} more" * (
            len(texts) > _MOST_SHOWN
        )
        outcome.kept[name] = f"{why}. It is built for {shown}; record or list any other value."
        numbers = [value.number() or 0 for value in values if isinstance(value, Constant)]
        if sum(math.frexp(number)[0] not in (0, 0.5) for number in numbers) >= _MANY_VALUES:
            outcome.crowded[name] = len(numbers)  # powers of two are most often tile sizes
    return outcome
