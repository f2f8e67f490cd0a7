"""Runs a drafted step on the pretend GPU, and sees what it launches."""

import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any

from tilebuild.bundle.facts import ArrayFacts, Call
from tilebuild.cutile.model import Rejected
from tilebuild.needs.asking import Asker
from tilebuild.record.events import Launched
from tilebuild.runtime.live.identity import identity_of
from tilebuild.widening import launches
from tilebuild.widening.script import function_of
from tilebuild.widening.seen import SeenLaunch
from tilebuild.widening.steps import Step

_MOST_LAUNCHES = 1024  # at one point


@dataclass
class Tried:
    error: str = ""
    launches: list[SeenLaunch] = field(default_factory=list)
    families: set[Hashable] = field(default_factory=set)
    tile: int = 0  # the most elements that a kernel moves at once
    elements: dict[Hashable, int] = field(default_factory=dict)  # by kernel and parameter

    @property
    def is_taken(self) -> bool:
        return bool(self.launches and not self.error)


class Trier:
    def __init__(self) -> None:
        self._asker, self._outcome, self._asks = Asker(), Tried(), False
        self._spaces: dict[Step, dict[str, Any]] = {}
        launches.listen(self._note, lambda event: None, is_real=False)

    def run(self, step: Step, call: int, changes: Mapping[int, int] | None = None) -> Tried:
        """One of its calls. With `changes` to some variables, the front end is asked too."""
        self._outcome, self._asks = Tried(), changes is not None
        sizes = [(changes or {}).get(i, x.values[call]) for i, x in enumerate(step.sizes.variables)]
        try:
            if (space := self._spaces.get(step)) is None:
                exec(function_of(step), space := {"__name__": "__main__"})
                self._spaces[step] = space
            space["_step"](*sizes, *(field[call] for field in space["FIELDS"]))
        except Exception as error:
            self._outcome.error = f"{type(error).__name__}: {error}".partition("\n")[0][:200]
        return self._outcome

    def _note(self, launched: Launched, call: Call) -> None:
        outcome = self._outcome
        outcome.launches.append(launches.launch_of(launched))
        if not self._asks:
            return
        if len(outcome.launches) > _MOST_LAUNCHES:
            raise Rejected("it launches too many kernels")
        for index, facts in enumerate(call.args):
            if isinstance(facts, ArrayFacts):
                outcome.elements[launched.kernel, index] = math.prod(facts.actual_shape)
        is_made = launched.call.factory is not None
        shared = identity_of(call.kernel)[0].open_digest if is_made else None
        answer = self._asker.about(
            call.kernel, launched.kernel, launched.call, launched.arch, shared
        )
        outcome.families.add(answer.needed.family)
        for access in answer.use.arrays if answer.use else ():
            outcome.tile = max(outcome.tile, access.gather, math.prod(access.tile))
