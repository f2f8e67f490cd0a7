"""What a caller may vary of a generalized kernel's constants, and what not, for `plan` to show."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from tilebuild.builder.frontend.messages import KernelInfo
from tilebuild.builder.plan.points import Wanted
from tilebuild.bundle.constants import Constant
from tilebuild.bundle.expressions import positions_in
from tilebuild.bundle.model import is_constant
from tilebuild.needs.ways import Way
from tilebuild.spec.formulas import condition_text
from tilebuild.spec.writer import lifted_text, spec_text

_MANY_VALUES, _MOST_SHOWN = 4, 8


@dataclass
class Generalized:
    """Each part goes by the parameter's name."""

    lifted: dict[str, set[str]] = field(default_factory=dict)  # for which values
    kept: dict[str, str] = field(default_factory=dict)  # why, and what follows from it
    crowded: dict[str, int] = field(default_factory=dict)  # kept, with this many values


def outcome_of(info: KernelInfo, ways: Mapping[Wanted, Way]) -> Generalized:
    outcome, names = Generalized(), [*info.parameters]
    traces = [way.trace for way in dict.fromkeys(ways.values())]
    for position, name in enumerate(names):
        for trace in (trace for trace in traces if position in trace.ranges):
            conditions = trace.lifting.conditions if trace.lifting else ()
            own = (c for c in conditions if position in positions_in(c.expression))
            tests = " and ".join(condition_text(condition, names) for condition in own)
            text = lifted_text(trace.ranges[position]) + (tests and f" where {tests}")
            outcome.lifted.setdefault(name, set()).add(text)

        keeping = {call: way for call, way in ways.items() if position not in way.trace.ranges}
        values = [*filter(is_constant, {call.point.specs[position] for call in keeping})]
        if not values or not info.parameters[name].constant:
            continue
        reasons = (
            "the front end refuses this call"
            if way.refusal
            else way.trace.kept.get(position, "only numbers can be lifted")
            for way in keeping.values()
        )
        why = next(filter(None, reasons), "")
        texts = sorted(map(spec_text, values), key=lambda text: (len(text), text))
        shown = ", ".join(texts[:_MOST_SHOWN]) + f" and {len(texts) - _MOST_SHOWN} more" * (
            len(texts) > _MOST_SHOWN
        )
        if not why and name in outcome.lifted:  # the other side of a test such as `N != 1024`
            outcome.lifted[name].add(f"equal to {shown}")
            continue
        why = why or "the kernel tests for that very value"
        outcome.kept[name] = f"{why}. It is built for {shown}; record or list any other value."
        numbers = [value.number() or 0 for value in values if isinstance(value, Constant)]
        if sum(math.frexp(number)[0] not in (0, 0.5) for number in numbers) >= _MANY_VALUES:
            outcome.crowded[name] = len(numbers)  # powers of two are most often tile sizes
    return outcome
