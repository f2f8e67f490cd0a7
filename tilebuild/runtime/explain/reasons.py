"""Words one objection."""

from typing import Any

from tilebuild.bundle.constants import Constant
from tilebuild.bundle.model import Annotation
from tilebuild.runtime.explain.describe import spec_of
from tilebuild.runtime.match import Objection
from tilebuild.spec.writer import spec_of_param, spec_text


def reason(objection: Objection) -> str:
    path, about, facts, wanted, axis = objection
    if about in ("extent", "stride"):
        actual = (facts.actual_shape if about == "extent" else facts.actual_strides)[axis]
        need = f"a multiple of {wanted.divisor}" if wanted.value is None else wanted.value
        if facts.is_list:
            return f"an array of '{path}' has a {about} on axis {axis} that is not {need}"
        return f"argument '{path}' has {about} {actual} on axis {axis}, not {need}"
    if about == "base":
        return f"argument '{path}' does not start at a multiple of {wanted.base} bytes"
    if about == "empty":
        return f"argument '{path}' is empty, which only the unaligned layouts allow"
    if about == "distinct":
        return f"elements of argument '{path}' overlap, as in a broadcast"
    if about == "range":
        return f"argument '{path}' is {facts.actual.text}, not an {value_text(wanted)}"
    if about == "padding":
        return f"argument '{path}' is better aligned than in the call that was recorded"
    if about == "width":
        return f"argument '{path}' is too large for int32"
    given = spec_of(facts, Annotation(constant=about == "value" or isinstance(wanted, Constant)))
    return f"argument '{path}' is {value_text(given)}, not {value_text(wanted)}"


def value_text(param: Any) -> str:
    text = spec_text(spec_of_param(param))
    return text if isinstance(param, Constant) else text.strip('"')
