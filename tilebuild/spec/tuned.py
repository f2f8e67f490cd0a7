"""The file in which `tune` keeps what it measured. Each line is JSON, so git can merge two."""

import json
import operator
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from tilebuild.bundle.constants import Constant
from tilebuild.bundle.grids import STARTS
from tilebuild.bundle.hints import HINT_VALUES
from tilebuild.bundle.identity import KernelId
from tilebuild.bundle.model import Hints, TimedSearch
from tilebuild.bundle.storage.codec import decode_search, encode_search
from tilebuild.files import locked, write_whole
from tilebuild.spec.parser.document import read_text
from tilebuild.spec.parser.tables import MOST_INCLUDED_BYTES
from tilebuild.spec.place import Place

_FORMAT = 1


class Band(NamedTuple):
    """A range of a lifted length. Its code is compiled with the length capped at `high`."""

    low: int
    high: int


Kept = tuple[tuple[int, Constant | Band], ...]  # what is known of lifted constants, by position


def constants_in(kept: Kept) -> dict[int, Constant]:
    """By position, the items that fix one value. The others are bands."""
    return {position: value for position, value in kept if isinstance(value, Constant)}


class Winner(NamedTuple):
    hints: Hints
    kept: Kept
    grids: tuple[int, ...]  # the classes in which it won
    ratio: float  # of its time to the variant's


class TunedVariant(NamedTuple):
    kernel: KernelId  # its definition
    arch: str
    symbol: str
    compiler: str
    bytecode: str  # the digest of what was measured
    winners: tuple[Winner, ...]

    def after(self, old: "Result | None") -> "TunedVariant":
        """With the earlier winners for the same code, wherever this run found none."""
        if not isinstance(old, TunedVariant) or old._replace(winners=self.winners) != self:
            return self
        taken = {(winner.kept, grid) for winner in self.winners for grid in winner.grids}
        left = (
            x._replace(grids=tuple(grid for grid in x.grids if (x.kept, grid) not in taken))
            for x in old.winners
        )
        return self._replace(winners=(*self.winners, *(x for x in left if x.grids)))


class Entrant(NamedTuple):
    """A candidate of a library's search, as a row would show it."""

    factory: str | None  # its arguments
    constants: tuple[tuple[str, Constant], ...]  # those that the search varies
    hints: Hints

    def may_be(self, other: "Entrant") -> bool:
        """Whether this could be the same candidate. An entrant names only the constants that
        differed in its search, so a later search among fewer candidates names fewer."""
        is_alike = (self.factory, self.hints) == (other.factory, other.hints)
        return is_alike and {*self.constants} <= {*other.constants}


class TunedSearches(NamedTuple):
    kernel: KernelId
    arch: str
    compiler: str
    fingerprint: str | None
    searches: tuple[TimedSearch, ...]
    won: frozenset[Entrant]
    lost: frozenset[Entrant]  # in every one

    def after(self, old: "Result | None") -> "TunedSearches":
        """With the earlier searches of the same code, whose losers this run did not meet."""
        code = self.compiler, self.fingerprint
        if not isinstance(old, TunedSearches) or (old.compiler, old.fingerprint) != code:
            return self
        searches = {(x.kind, x.sizes): x for x in (*old.searches, *self.searches)}
        won = old.won | {x for x in self.won if not any(map(x.may_be, old.won))}
        lost = old.lost | {x for x in self.lost if not any(map(x.may_be, old.won))}
        return self._replace(searches=tuple(sorted(searches.values())), won=won, lost=lost - won)


Result = TunedVariant | TunedSearches


def read(path: Path) -> list[Result]:
    text, results = read_text(path, MOST_INCLUDED_BYTES) if path.exists() else "", []
    for number, line in enumerate(text.splitlines(), 1):
        try:
            results += [_decode(json.loads(line))] if line.strip() else []
        except (ValueError, TypeError, LookupError, AttributeError):
            raise Place(f"{path}:{number}").error(
                "is not a line that this tilebuild's `tune` writes. Remove that line, or the file."
            ) from None
    return [*{key_of(result): result for result in results}.values()]


def key_of(result: Result) -> tuple[str, ...]:
    return result.kernel, result.arch, result.symbol if isinstance(result, TunedVariant) else ""


def save(path: Path, new: Iterable[Result], stale: Iterable[Result] = ()) -> None:
    """Adds to what the file has."""
    with locked(path.absolute().parent):
        gone = {*stale}
        whole = {key_of(old): old for old in read(path) if old not in gone}
        whole |= {key_of(x): x.after(whole.get(key_of(x))) for x in new}
        lines = (json.dumps(_encode(whole[key])) + "\n" for key in sorted(whole))
        write_whole(path.resolve(), "".join(lines).encode())


def _encode(result: Result) -> dict[str, Any]:
    head = {"kernel": result.kernel, "arch": result.arch, "compiler": result.compiler}
    if isinstance(result, TunedVariant):
        winners = [
            {"hints": dict(x.hints), "kept": dict(x.kept), "grids": x.grids, "ratio": x.ratio}
            for x in result.winners
        ]
        rest = {"variant": result.symbol, "bytecode": result.bytecode, "winners": winners}
        return {"format": _FORMAT, **head, **rest}
    won, lost = (
        [
            {"factory": x.factory, "constants": dict(x.constants), "hints": dict(x.hints)}
            for x in sorted(entrants, key=repr)
        ]
        for entrants in (result.won, result.lost)
    )
    found = {"won": won, "lost": lost, "searches": [*map(encode_search, result.searches)]}
    return {"format": _FORMAT, **head, "fingerprint": result.fingerprint, **found}


def _decode(data: Any) -> Result:
    if data["format"] != _FORMAT:
        raise ValueError
    kernel, arch, compiler = KernelId(data["kernel"]), data["arch"] + "", data["compiler"] + ""
    if "variant" in data:
        winners = tuple(map(_winner, data["winners"]))
        return TunedVariant(kernel, arch, data["variant"] + "", compiler, data["bytecode"], winners)
    won, lost = (frozenset(map(_entrant, data[key])) for key in ("won", "lost"))
    searches = tuple(map(decode_search, data["searches"]))
    return TunedSearches(kernel, arch, compiler, data["fingerprint"], searches, won, lost)


def _winner(data: Any) -> Winner:
    grids = tuple(map(operator.index, data["grids"]))
    if not {*range(1, len(STARTS) + 1)} >= {*grids} > set():
        raise ValueError
    kept = tuple((int(position), _kept(*value)) for position, value in data["kept"].items())
    return Winner(_hints(data["hints"]), kept, grids, float(data["ratio"]))


def _kept(first: Any, second: Any) -> Constant | Band:
    if isinstance(first, str):
        return Constant(first, second)
    if not 0 < operator.index(first) < operator.index(second) < 2**31:
        raise ValueError
    return Band(first, second)


def _entrant(data: Any) -> Entrant:
    constants = tuple((name, Constant(*value)) for name, value in data["constants"].items())
    return Entrant(data["factory"], constants, _hints(data["hints"]))


def _hints(data: Any) -> Hints:
    if any(value not in HINT_VALUES[name] for name, value in data.items()):
        raise ValueError
    return tuple(sorted(data.items()))
