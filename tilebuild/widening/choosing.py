"""Chooses the operators. Each launch gets the outermost call on its stack that makes it again."""

import os
import pickle
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from math import prod
from pathlib import Path
from typing import NamedTuple

from tilebuild.bundle.storage.codec import OFF_VARIABLE
from tilebuild.pretend.cards import Card
from tilebuild.widening.ranges import widened
from tilebuild.widening.seen import Invocation, SeenLaunch, Sighting
from tilebuild.widening.steps import Step, forms_of
from tilebuild.widening.trying import Tried, Trier

START = f"import {__name__} as choosing; choosing.main()"
_MOST_STARTS = 4


class Question(NamedTuple):
    sightings: Sequence[Sighting]
    card: Card
    folder: str  # of the script


class Selection(NamedTuple):
    steps: list[Step]
    lost: dict[SeenLaunch, str]  # the launches that no step makes, and why


@dataclass
class _Sketch:
    step: Step
    sightings: Mapping[Invocation, Sequence[Sighting]]
    outcomes: dict[int, Tried] = field(default_factory=dict)  # by the index of a call

    @property
    def launches(self) -> set[SeenLaunch]:
        return {launch for outcome in self.outcomes.values() for launch in outcome.launches}

    @property
    def own(self) -> list[Sighting]:
        return [sighting for found in self.sightings.values() for sighting in found]

    def starts(self) -> list[int]:
        """Calls that launch different kernels."""
        taken = {call: x for call, x in self.outcomes.items() if x.is_taken}
        kernels = {
            frozenset(x.kernel for x in own.launches): c for c, own in [*taken.items()][::-1]
        }
        return [kernels[key] for key in sorted(kernels, key=len, reverse=True)][:_MOST_STARTS]


def main() -> None:
    """In a process of its own, since it imports the library. It answers in the question's file."""
    from tilebuild.pretend.setup import install

    file = Path(sys.argv.pop())
    question: Question = pickle.loads(file.read_bytes())
    os.environ[OFF_VARIABLE], sys.path[0] = "1", question.folder
    install(question.card)
    file.write_bytes(pickle.dumps(chosen(question.sightings, Trier())))


def chosen(sightings: Sequence[Sighting], trier: Trier) -> Selection:
    # A backward pass runs with its forward step. Only if that fails does it get a step of its own.
    depths = {sighting: -sighting.is_backward for sighting in sightings}
    reasons, known = dict[SeenLaunch, str](), dict[object, _Sketch]()
    while True:
        drafts = [*_drafts(depths, known, trier)]
        made = {launch for draft in drafts for launch in draft.launches}
        failed = [(s, d) for d in drafts for s in d.own if s.launch not in d.launches]
        for sighting, draft in failed:
            errors = (outcome.error for outcome in draft.outcomes.values() if outcome.error)
            result = next((f"raised {error}" for error in errors), "did not make it")
            reasons[sighting.launch] = f"{draft.step.operator}, called again, {result}"
        waiting = [s for s, depth in depths.items() if depth < 0 and s.launch not in made]
        if not (moving := [sighting for sighting, _ in failed] or waiting):
            break
        for sighting in moving:
            depths[sighting] += 1
    lost = {s.launch: reasons.get(s.launch, s.why_not) for s in sightings if s.launch not in made}
    steps, drafts = [], [*_distinct(drafts)]
    for number, draft in enumerate(drafts, 1):
        which = f"{draft.step.operator} ({number} of {len(drafts)})"
        print(f"tilebuild: finding the ranges of {which}", file=sys.stderr)
        steps.append(widened(draft.step, trier, draft.starts()))
    return Selection(steps, lost)


def _drafts(
    depths: Mapping[Sighting, int], known: dict[object, _Sketch], trier: Trier
) -> Iterator[_Sketch]:
    by_call: dict[Invocation, list[Sighting]] = {}
    for sighting, depth in depths.items():
        if 0 <= depth < len(sighting.chain):
            by_call.setdefault(sighting.chain[depth], []).append(sighting)
    # The smallest call comes first, and the order of the command's tests plays no part.
    for calls in forms_of(
        sorted(by_call, key=lambda call: (call.operator, _size(call), repr(call)))
    ):
        own = {call: by_call[call] for call in calls}
        if (key := frozenset((call, len(own[call])) for call in calls)) not in known:
            extents = {c: frozenset[int]().union(*(s.extents for s in own[c])) for c in calls}
            known[key] = _tried(_Sketch(Step(extents), own), trier)
        yield known[key]


def _tried(draft: _Sketch, trier: Trier) -> _Sketch:
    draft.outcomes = {call: trier.run(draft.step, call) for call in range(len(draft.sightings))}
    return draft


def _distinct(drafts: Sequence[_Sketch]) -> Iterator[_Sketch]:
    """An operator needs no second step for another form of call that launched the very same."""
    rows = set[object]()
    for draft in sorted(drafts, key=lambda draft: (draft.step.operator, -len(draft.step.calls))):
        own = {(draft.step.operator, s.launch, s.exactly) for s in draft.own}
        yield from [draft] * (not own <= rows)
        rows |= own


def _size(call: Invocation) -> int:
    return sum(prod(getattr(leaf, "shape", ())) for leaf in call.leaves)
