"""Lets torch's comparisons of made-up values pass, so that a test goes on to its next launch.

That covers its own functions, and a check by hand such as `(a - b).abs().max() < 1e-3`.
"""

from typing import Any

import torch
from torch.testing import _comparison

from tilebuild.pretend.machine import StandIn
from tilebuild.pretend.torch import values
from tilebuild.pretend.torch.storage import BLANK, UNKNOWN, labels, tensors_in

COMPARISONS = "allclose", "isclose", "equal"

# More labels: a difference of made-up values, and a measure of its size, which counts as 0.
_DIFFERENCE, _ERROR = "_tilebuild_difference", "_tilebuild_error"
_MAGNITUDES = {"abs", "pow", "linalg_vector_norm", "norm"}
_KEEP_ZERO = {"max", "amax", "mean", "sum", "sqrt", "div", "mul", "_to_copy", "clone", *_MAGNITUDES}


def are_made_up(things: Any) -> bool:
    return any(UNKNOWN in labels(tensor) for tensor in tensors_in(things))


def passed(name: str, one: Any, other: Any) -> Any:
    """What one of COMPARISONS, or `isfinite`, gives for finite values that agree."""
    StandIn.machine.note_read()
    if name == "equal":
        return one.shape == other.shape
    shape = torch.broadcast_shapes(one.shape, other.shape)
    return name == "allclose" or one.new_ones((), dtype=torch.bool).expand(shape)


def follow(name: str, inputs: list[Any], result: Any) -> None:
    """After each operator that took made-up values."""
    known, first = labels(inputs[0]), next(iter(tensors_in([result])), None)
    if first is None:
        return
    if name == "sub" and len(inputs) == 2 and inputs[0].shape == inputs[1].shape:
        labels(first)[_DIFFERENCE] = True
    elif _DIFFERENCE in known and name in _MAGNITUDES or _ERROR in known and name in _KEEP_ZERO:
        labels(first)[_ERROR] = True
        if BLANK not in labels(first) and not values.is_large(first):
            first.zero_()
    elif _ERROR in known and name in ("lt", "le"):
        first.fill_(True)


def install() -> None:
    def compare_values(pair: Any, actual: Any, expected: Any) -> None:
        if are_made_up([actual, expected]):
            return StandIn.machine.note_read()
        compare(pair, actual, expected)

    compare = _comparison.TensorLikePair._compare_values
    _comparison.TensorLikePair._compare_values = compare_values
