"""Words one check that failed."""

from collections.abc import Sequence
from typing import Any

from tilebuild.bundle.checks import Check
from tilebuild.bundle.constants import Constant
from tilebuild.bundle.expressions import positions_in
from tilebuild.bundle.facts import Call
from tilebuild.bundle.model import Annotation, Group, Param
from tilebuild.spec.formulas import condition_text
from tilebuild.spec.model import without_marks
from tilebuild.spec.observed import spec_of
from tilebuild.spec.writer import spec_of_param, spec_text

_TEXTS = {
    "base": "argument '{name}' does not start at a multiple of {wanted.base} bytes",
    "empty": "argument '{name}' is empty, which only the unaligned layouts allow",
    "distinct": "elements of argument '{name}' overlap, as in a broadcast",
    "padding": "argument '{name}' is better aligned than in the call that was recorded",
    **dict.fromkeys(("span", "width"), "argument '{name}' is too large for int32"),
}


def reason(check: Check, names: Sequence[str], params: Sequence[Param], call: Call) -> str:
    """`params` are those of the variant that the check belongs to."""
    about, _, wanted, axis = check
    name, facts = argument_name(check, names, call), check.facts_in(call)
    if about in ("extent", "stride"):
        actual = (facts.actual_shape if about == "extent" else facts.actual_strides)[axis]
        need = f"a multiple of {wanted.divisor}" if wanted.value is None else wanted.value
        if facts.is_list:
            return f"an array of '{name}' has a {about} on axis {axis} that is not {need}"
        return f"argument '{name}' has {about} {actual} on axis {axis}, not {need}"
    if about == "condition":
        values = (f"'{names[i]}' is {call.numbers()[i]}" for i in sorted(positions_in(wanted[0])))
        needed = condition_text(wanted, names)
        return f"argument {' and '.join(values)}, and the variant needs {needed}"
    if about == "range" or about == "width" and wanted.lifted:
        return (
            f"argument '{name}' is {facts.actual.text}, not an {value_text(params[check.path[0]])}"
        )
    if about in _TEXTS:
        return _TEXTS[about].format(name=name, wanted=wanted)
    given = without_marks(spec_of(facts, Annotation(constant=isinstance(wanted, Constant))))
    return f"argument '{name}' is {value_text(given)}, not {value_text(wanted)}"


def argument_name(check: Check, names: Sequence[str], call: Call) -> str:
    """As in `window.values` or `pair[0]`."""
    position, *inner = check.path
    name, facts = names[position], call.args[position]
    for index in inner:
        assert isinstance(facts, Group)
        name += f".{facts.fields[index]}" if facts.fields else f"[{index}]"
        facts = facts.items[index]
    return name


def value_text(param: Any) -> str:
    text = spec_text(spec_of_param(param))
    return text if isinstance(param, Constant) else text.strip('"')
