"""Holds a plan to `max-variants`."""

from collections.abc import Sequence
from math import prod

from tilebuild.builder.config.settings import Settings
from tilebuild.builder.plan.points import CheckedRow
from tilebuild.spec.rungs import LADDER, required

_MOST_CALLS = 1_000_000


class Limit:
    """Counts what is really built. Rows that come out alike count once."""

    def __init__(self, settings: Settings, rows: Sequence[CheckedRow]) -> None:
        self._settings, self._rows = settings, rows

    def check_rows(self) -> None:
        """Before anything is expanded: each point of a row is at least one variant."""
        for row in self._rows:
            archs = len(row.archs(self._settings))
            self.check_calls(
                row, prod(row.axes().values()) * (archs > 0 if row.generalizes else archs)
            )

    def check_calls(self, row: CheckedRow, count: int) -> None:
        """A general variant stands for many calls, so there only time and memory set a limit."""
        if not row.generalizes or count > _MOST_CALLS:
            self.check(count)

    def check(self, count: int) -> None:
        most = self._settings.max_variants
        if count <= most:
            return
        largest = max(self._rows, key=self._size)
        factors = " x ".join(f"{name} ({n})" for name, n in self._axes(largest) if n > 1)
        raise largest.row.place.error(
            f"the plan has up to {max(count, sum(map(self._size, self._rows))):,} variants, and "
            f"`max-variants` is {most:,}. This row has {self._size(largest):,}: {factors}. Shorten "
            "an axis, keep correlated values in config rows, use `runtime`, or raise "
            "`max-variants`."
        )

    def _axes(self, row: CheckedRow) -> list[tuple[str, int]]:
        rungs = max(len(required(row.layouts or LADDER)), 1)
        return [*row.axes().items(), ("layouts", rungs), ("archs", len(row.archs(self._settings)))]

    def _size(self, row: CheckedRow) -> int:
        return prod(length for _, length in self._axes(row))
