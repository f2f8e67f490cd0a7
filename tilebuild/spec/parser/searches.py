"""Parses the timed searches of a kernel."""

from tilebuild.bundle.model import TimedSearch, Timing
from tilebuild.spec.keys import SEARCH_KEYS
from tilebuild.spec.parser import names
from tilebuild.spec.parser.document import table
from tilebuild.spec.place import Place


def searches(value: object, place: Place) -> tuple[TimedSearch, ...]:
    if not isinstance(value, list):
        raise place.error(f"expected rows, each headed [[{place.key}]]")
    return tuple(_search(item, place / index) for index, item in enumerate(value))


def _search(value: object, place: Place) -> TimedSearch:
    data = table(value, place, SEARCH_KEYS)
    timings = table(data.get("timings", {}), place / "timings")
    return TimedSearch(
        arch=names.arch(data.get("arch"), place / "arch"),
        kind=str(data.get("kind", "")),
        sizes=_by_parameter(data.get("sizes", {}), place / "sizes"),
        timings=tuple((c, _timing(given, place / "timings" / c)) for c, given in timings.items()),
        varying=_by_parameter(data.get("varying", {}), place / "varying"),
    )


def _by_parameter(value: object, place: Place) -> tuple[tuple[str, tuple[int, ...]], ...]:
    return tuple((n, _sizes(given, place / n)) for n, given in table(value, place).items())


def _sizes(value: object, place: Place) -> tuple[int, ...]:
    if not isinstance(value, list) or not all(type(item) is int for item in value):
        raise place.expected("a list of integers", value)
    return tuple(value)


def _timing(value: object, place: Place) -> Timing:
    match value:
        case [int() | float() as mean, int() | float() as margin, int() as count]:
            return Timing(float(mean), float(margin), count)
    raise place.expected("[microseconds, their margin of error, samples]", value)
