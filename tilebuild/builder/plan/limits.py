"""Holds a plan to `max-variants`. Every count of variants is judged here."""

from collections.abc import Mapping, Sequence, Sized
from dataclasses import dataclass
from math import prod

from tilebuild.builder.config.settings import Settings
from tilebuild.spec.place import Place

_MOST_CALLS = 1_000_000


@dataclass(frozen=True)
class RowSize:
    place: Place
    axes: Mapping[str, int]  # the length of each, by its name
    rungs: int
    archs: int
    generalizes: bool

    @property
    def factors(self) -> list[tuple[str, int]]:
        return [*self.axes.items(), ("layouts", self.rungs), ("archs", self.archs)]

    @property
    def most(self) -> int:
        return prod(length for _, length in self.factors)


@dataclass(frozen=True)
class Limit:
    """Counts what is really built. Rows that come out alike count once."""

    settings: Settings
    rows: Sequence[RowSize]

    def check_rows(self) -> None:
        """Before anything is expanded: each point of a row is at least one variant."""
        for row in self.rows:
            archs = min(row.archs, 1) if row.generalizes else row.archs
            self.check_calls(row, prod(row.axes.values()) * archs)

    def check_calls(self, row: RowSize, count: int) -> None:
        """Checks a row's count of calls.

        One general variant serves many calls, so a generalized row may have more calls than
        `max-variants`. It is limited only to keep the time and memory of planning in bounds.
        """
        if not row.generalizes or count > _MOST_CALLS:
            self.check(count)

    def check(self, count: int) -> None:
        most = self.settings.max_variants
        if count <= most:
            return
        largest = max(self.rows, key=lambda row: row.most)
        total = max(count, sum(row.most for row in self.rows))
        factors = " x ".join(f"{name} ({n})" for name, n in largest.factors if n > 1)
        raise largest.place.error(
            f"the plan has up to {total:,} variants, and `max-variants` is {most:,}. This row has "
            f"{largest.most:,}: {factors}. Shorten an axis, keep correlated values in config rows, "
            "use `runtime`, or raise `max-variants`."
        )


def check_factory(
    settings: Settings, place: Place, arguments: Mapping[str, Sized], others: Mapping[str, Sized]
) -> None:
    """Before a factory is called for each set of `arguments`, which may take long."""
    if (count := prod(map(len, (*arguments.values(), *others.values())))) > settings.max_variants:
        raise place.error(
            f"{' x '.join(arguments)} and the other axes make {count:,} variants or more, and "
            f"`max-variants` is {settings.max_variants:,}"
        )
