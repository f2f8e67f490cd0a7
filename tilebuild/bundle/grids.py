"""The classes of grids, by their count of blocks. What is fastest in one may be slow in another."""

from collections.abc import Iterable

UNKNOWN = 0  # of a call that comes without its grid, as in `which`
STARTS = 1, 256, 1024, 4096  # of the classes 1 to 4; native/module.c has the same numbers


def class_of(blocks: int) -> int:
    return sum(blocks >= start for start in STARTS)


def typical(number: int) -> int:
    """A count of blocks in the class."""
    return STARTS[number] // 2 if number < len(STARTS) else 2 * STARTS[-1]


def spans_of(classes: Iterable[int]) -> list[tuple[int, int | None]]:
    """The least and the most blocks of each run of classes."""
    spans: list[tuple[int, int | None]] = []
    for number in sorted(classes):
        low, high = STARTS[number - 1], STARTS[number] - 1 if number < len(STARTS) else None
        spans.append((spans.pop()[0] if spans and spans[-1][1] == low - 1 else low, high))
    return spans


def grids_text(classes: Iterable[int]) -> str:
    spans = (f"{a:,} to {b:,}" if b else f"{a:,} or more" for a, b in spans_of(classes))
    return f"grids of {', or '.join(spans)} blocks"
