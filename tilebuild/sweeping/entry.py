"""The public function. Which points it takes depends on the command that the script runs under."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tilebuild.sweeping.space import Space

# `record`, `coverage` and `compare` each put their own here.
guide: "Callable[[Space], None] | None" = None
turn = 0  # it grows as each sweep starts and ends


def sweep(step: Callable[..., object], /, **domains: Sequence[Any]) -> None:
    """Calls `step(**point)` at points of the domains, each of which is a range or another sequence.

    `record` finds the variants that they need, `coverage` tries other points, and `compare` few
    that reach many variants. With no command, a small fixed spread serves as a warm-up.
    """
    from tilebuild.sweeping.space import Space

    global turn
    turn += 1
    try:
        (guide or Space.warm_up)(Space(step, domains))
    finally:
        turn += 1
