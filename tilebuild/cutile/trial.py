"""Tries many signatures of one kernel on the front end, and tells how far each got."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from tilebuild.bundle.model import Param
from tilebuild.cutile.lowering import front_end, translate
from tilebuild.cutile.model import Signature, Target


class Attempted(NamedTuple):
    # Where the failing expression ends, in the kernel and then in each helper that it calls.
    reach: tuple[tuple[int, int], ...]
    lines: range  # of the kernel
    message: str


@contextmanager
def trials(kernel: Any) -> Iterator[Callable[[Sequence[Param], Target], Attempted | None]]:
    def attempt(params: Sequence[Param], target: Target) -> Attempted | None:
        try:
            translate(made, [Signature("trial", tuple(params))], target)
        except Exception as error:
            chain, loc = list[Any](), getattr(error, "loc", None)
            while loc is not None and loc.filename:
                chain, loc = [loc, *chain], loc.call_site
            reach = tuple((p.last_line or p.line, p.end_col or 0) for p in chain)
            lines = range(chain[0].line, reach[0][0] + 1) if chain else range(0)
            where = f"line {chain[-1].line}: " if chain else ""
            return Attempted(reach, lines, f"{where}{getattr(error, 'message', error)}")
        return None

    with front_end(kernel, None) as made:
        yield attempt
