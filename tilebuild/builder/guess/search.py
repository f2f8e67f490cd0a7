"""Corrects a kernel's guesses, one at a time, for as long as the front end then gets further."""

import typing
from collections.abc import Callable, Iterator, Sequence
from itertools import product
from typing import Any, TypeAlias

from tilebuild.builder.frontend.messages import Guess
from tilebuild.builder.guess import options
from tilebuild.builder.guess.reading import Reading
from tilebuild.bundle.constants import Constant
from tilebuild.cutile import kernels
from tilebuild.cutile.model import Target
from tilebuild.cutile.trial import Attempted, trials
from tilebuild.spec.model import ArraySpec, Spec
from tilebuild.spec.rungs import on_rung

Specs: TypeAlias = dict[str, Spec]

_MOST_TRIES, _MOST_FLAGS = 400, 2
# A word that the front end's messages use, and the kind of change to try first for it.
_CLUES = {"rank": "rank", "dimension": "rank", "length": "rank", "dtype": "type", "shape": "value"}


def guess(kernel: Any, archs: Sequence[str], bytecode_version: str) -> Guess:
    with trials(kernel) as attempt:

        def failure_of(specs: Specs, arch: str = archs[-1]) -> Attempted | None:
            return attempt(on_rung([*specs.values()], "packed"), Target(arch, bytecode_version))

        specs, failure = _Search(kernel, failure_of).run()
        if failure:
            return Guess(specs, (), (), failure.message)
        taken = tuple(arch for arch in archs if arch == archs[-1] or not failure_of(specs, arch))
        flags: list[str] = []
        for name, spec in specs.items():
            if isinstance(spec, Constant) and spec.kind == "bool" and len(flags) < _MOST_FLAGS:
                values = product(map(options.constant, (False, True)), repeat=len(flags) + 1)
                rows = (specs | dict(zip((*flags, name), row, strict=True)) for row in values)
                flags += [name] * (not any(failure_of(row, taken[0]) for row in rows))
        return Guess(specs, tuple(flags), taken, None)


class _Search:
    def __init__(self, kernel: Any, failure_of: Callable[[Specs], Attempted | None]) -> None:
        function = kernels.function_of(kernel)
        self._notes, self._hints = kernels.parameters_of(kernel), typing.get_type_hints(function)
        self._reading, self._failure_of = Reading(function), failure_of

    def run(self) -> tuple[Specs, Attempted | None]:
        """Returns the guess with which the front end got furthest.

        A guess that fails at the same point with another message is tried further later.
        """
        scalars, ranks = self._reading.scalars, self._reading.ranks
        specs = {
            name: options.first(note, self._hints.get(name), name in scalars, ranks.get(name, 1))
            for name, note in self._notes.items()
        }
        failure = self._failure_of(specs)
        if failure is None:
            return specs, None
        best, tried, met = (specs, failure), {(*specs.values(),)}, {failure}
        leads = [(failure, self._changes(specs, failure))]
        while leads and len(tried) < _MOST_TRIES:
            lead = max(leads, key=lambda lead: lead[0].reach)
            changed = next((c for c in lead[1] if (*c.values(),) not in tried), None)
            if changed is None:
                leads.remove(lead)
                continue
            tried.add((*changed.values(),))
            failure = self._failure_of(changed)
            if failure is None:
                return changed, None
            if failure not in met:
                met.add(failure)
                leads.append((failure, self._changes(changed, failure)))
                best = max(best, (changed, failure), key=lambda pair: pair[1].reach)
        return best

    def _changes(self, specs: Specs, failure: Attempted) -> Iterator[Specs]:
        names = [name for name in self._reading.names_behind(failure.lines) if name in specs]
        changes = [
            (kind, {name: other})
            for name in names or specs
            for kind, other in options.others(specs[name], self._notes[name], self._hints.get(name))
        ]
        # Operands mostly share one float dtype, and change it together.
        floats = {n: s for n, s in specs.items() if isinstance(s, ArraySpec) and "float" in s.dtype}
        for dtype in "bfloat16", "float16":
            changes.insert(0, ("type", {n: s._replace(dtype=dtype) for n, s in floats.items()}))
        likely = {kind for word, kind in _CLUES.items() if word in failure.message}
        return (specs | change for _, change in sorted(changes, key=lambda c: c[0] not in likely))
