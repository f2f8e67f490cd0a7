"""Which calls a search stands for, besides its winner's own."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from tilebuild.bundle.constants import constant_of
from tilebuild.runtime.searches.configs import fields_of
from tilebuild.spec.observed import ObservedCall


class PastSearch(NamedTuple):
    winner: ObservedCall
    kept: list[ObservedCall]  # the winner too
    tuned: frozenset[str]  # the parameters that the candidates set

    def rivals(self, launch: ObservedCall) -> Iterator[ObservedCall]:
        """The launch as it would have been had each other candidate won.

        A library may launch its winner with other hints, or keep it for other shapes.
        """
        own, winners = dict(launch.params), dict(self.winner.params)
        changed = {name for name in own if own[name] != winners[name]}
        if changed & self.tuned:
            return
        hints, searched = dict(launch.hints), dict(self.winner.hints)
        other_hints = {name: value for name, value in hints.items() if searched.get(name) != value}
        for rival in self.kept:
            params = tuple((n, own[n] if n in changed else value) for n, value in rival.params)
            inherited = {n: value for n, value in rival.hints if n in hints or n not in searched}
            yield rival._replace(
                params=params, hints=tuple(sorted((inherited | other_hints).items()))
            )


def tuned_parameters(candidates: list[tuple[Any, ObservedCall]]) -> frozenset[str]:
    """Those that differ between the candidates, each time as one field of their configs does."""
    fields = [fields_of(config) for config, _ in candidates]
    columns = [[constant_of(found.get(key)) for found in fields] for key in fields[0]]
    params = [dict(call.params) for _, call in candidates]
    values = {name: [found[name] for found in params] for name in params[0]}
    return frozenset(n for n, column in values.items() if len({*column}) > 1 and column in columns)


def is_among(call: ObservedCall, known: Iterable[ObservedCall], tuned: frozenset[str]) -> bool:
    """Whether a real recording has this candidate, for any shape."""

    def choice(call: ObservedCall) -> object:
        return [pair for pair in call.params if pair[0] in tuned], call.hints, call.factory

    return choice(call) in map(choice, known)
