"""A sweep under `record`: looks for the points that need a new variant."""

import gc
import sys
from collections.abc import Callable, Iterable, Iterator
from types import CodeType, FunctionType

from tilebuild.record.events import Event, Swept
from tilebuild.record.listing import Listing
from tilebuild.sweeping.explorer import Explorer, Finding, Findings
from tilebuild.sweeping.space import Point, Space

# A sweep runs all its points if they are at most this many times the random ones asked for.
WHOLE = 5
_TIMED = 48  # points, on a real GPU that has a build to time
_MOST_LITERALS = 48


def find(
    space: Space, listing: Listing, log: Callable[[Event], None], points: int, only_times: bool
) -> None:
    # Without this, each garbage collection would walk all the objects that the imports made.
    gc.freeze()
    literals, read = set[int](), set[object]()

    def observe(point: Point) -> Findings:
        listing.findings = found = set[Finding]()
        try:
            space.run(point)
        finally:
            listing.findings = None
        for module in sorted({str(kernel).partition(":")[0] for kernel, _ in found} - read):
            read.add(module)
            literals.update(literals_of([module]))
        return frozenset(found)

    explorer, claim = Explorer(space, observe, literals), "it was stopped, so it claims nothing"
    space.status = lambda: f", {len(explorer.found):,} kinds of call"
    try:
        if only_times and space.size > _TIMED:
            _visit(explorer, space.spread(_TIMED))
            claim = "they were for timing, so they claim nothing about the other points"
        elif space.size <= WHOLE * points:
            _visit(explorer, space.whole())
            claim = f"it ran all {space.size:,} points"
        else:
            claim = f"{explorer.explore(points):,} random points in a row needed no new variant"
    finally:
        idle = sum(not found for found in explorer.results.values())
        counts = f"{space.runs:,} points" + f" ({idle:,} launched nothing)" * bool(idle)
        log(
            Swept(
                f"{space.name}: {counts}, {len(explorer.found):,} kinds of call; {claim}",
                space.failure(),
            )
        )


def _visit(explorer: Explorer, points: Iterable[Point]) -> None:
    for point in points:
        explorer.visit(point)


def literals_of(modules: Iterable[str]) -> set[int]:
    return {n for module in modules for n in sorted({*_numbers_in(module)})[-_MOST_LITERALS:]}


def _numbers_in(module: str) -> Iterator[int]:
    """The odd-looking integers in a kernel's module, among which its host code's thresholds are."""

    def within(thing: object) -> Iterator[int]:
        if type(thing) is int and thing > 8 and thing & thing - 1:
            yield thing
        elif isinstance(thing, CodeType | tuple | list | frozenset):
            for item in thing.co_consts if isinstance(thing, CodeType) else thing:
                yield from within(item)
        elif isinstance(thing, FunctionType):
            yield from within(thing.__code__)
        elif isinstance(thing, type) and thing.__module__ == module:
            yield from within(
                [getattr(x, "__func__", x) for x in vars(thing).values() if not isinstance(x, type)]
            )

    return within([*getattr(sys.modules.get(module), "__dict__", {}).values()])
