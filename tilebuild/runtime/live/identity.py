"""A live kernel's fingerprint, taken once for all the kernel objects that must share it."""

from types import FunctionType
from typing import Any

from tilebuild.bundle.constants import constant_of
from tilebuild.cutile import kernels as cutile
from tilebuild.cutile.recognizing import fingerprint
from tilebuild.cutile.recognizing.fingerprint import Fingerprint
from tilebuild.runtime import _native
from tilebuild.runtime.remembering import remember

# By signature, what the front end made of a kernel. See `judge`.
Verdicts = dict[object, object]

# Each entry holds its function, which keeps alive the objects whose ids are in the key.
_known: dict[tuple[Any, ...], tuple[Fingerprint, Verdicts, FunctionType]] = {}


def identity_of(kernel: Any) -> tuple[Fingerprint, Verdicts]:
    """Returns the kernel's fingerprint, and the front end's verdicts on it so far.

    A factory's functions share both if they close over equal values. The verdicts last while the
    guards hold. Where the guards could miss a change, they last as long as the kernel object.
    """
    function = cutile.function_of(kernel)
    try:
        cells = [(cell, "cell_contents", cell.cell_contents) for cell in function.__closure__ or ()]
    except ValueError:  # an empty cell
        return fingerprint.of_kernel(kernel), {}
    held = *(guard[2] for guard in cells), *(function.__defaults__ or ()), *vars(function).values()
    key = (
        *map(id, (function.__code__, function.__globals__, function.__kwdefaults__)),
        *cutile.parameters_of(kernel).values(),
        *((type(value), constant_of(value)) if _is_simple(value) else id(value) for value in held),
    )
    known = _known.get(key)
    if known is None or not (
        _native.holds(known[0].guards) and _native.holds(known[0].later_guards)
    ):
        known = remember(_known, key, (fingerprint.of_kernel(kernel), Verdicts(), function))
    found, verdicts, first = known
    own = found if first is function else found._replace(guards=[*found.guards, *cells])
    return own, verdicts if found.watched else {}


def _is_simple(value: Any) -> bool:
    return type(value) in (bool, int, float, str)
