"""Runs inside a recorded process: logs each launch under the JIT as an ObservedCall."""

from collections import defaultdict, deque
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from tilebuild.bundle.facts import Call
from tilebuild.cutile import hooks, jit
from tilebuild.cutile import kernels as cutile
from tilebuild.errors import Error
from tilebuild.imports import after_import
from tilebuild.pretend.cards import Card
from tilebuild.record.events import Launched, Searched
from tilebuild.record.listing import Listing
from tilebuild.record.reading import Reader
from tilebuild.record.searches import PastSearch, is_among, tuned_parameters
from tilebuild.record.terms import Terms
from tilebuild.runtime import _native, driver, entry, packages
from tilebuild.runtime.live import naming
from tilebuild.runtime.searches import tuning
from tilebuild.runtime.searches.search import over_bundles
from tilebuild.watching.events import Log

_REMEMBERED = 32  # searches of one kernel


class Recorder:
    def __init__(self, log: Log, terms: Terms, card: Card | None) -> None:
        self._log, self._all_candidates = log, terms.all_candidates
        # The calls of earlier real recordings, if this one is pretended.
        self._known = terms.earlier.tried_on(card.arch) if card else None
        self.listing = Listing(log, terms, validates=card is not None)
        self._reader = Reader(log, is_real=card is None)
        self._searches: dict[str, deque[PastSearch]] = defaultdict(
            partial(deque, maxlen=_REMEMBERED)
        )
        self._kernels: dict[object, Any] = {}  # of the searches, by name and factory

    def install(self) -> None:
        jit_launch, jit_search = hooks.jit()

        def launch(stream: Any, grid: Any, kernel: Any, args: Any, /, **options: Any) -> None:
            (_native.launch_unobserved if _is_built(stream, kernel, args) else jit_launch)(
                stream, grid, kernel, args, **options
            )
            if run := self._reader.read(stream, kernel, args):
                self._note_launch(kernel, run[0])

        # A search does not go through ct.launch, so its candidates are noted here.
        def search(given: hooks.Search) -> Any:
            result = (
                packages.last_build and over_bundles(given, times_anew=True) or jit_search(given)
            )
            runs = [
                (
                    m,
                    self._reader.read(
                        given.stream, given.kernel_for(m.config), given.args_fn(m.config)
                    ),
                )
                for m in sorted(result.successes, key=lambda m: m is not result.best)
            ]
            if self._known is not None:  # the JIT's search would have dropped these
                taken = [
                    (m, r) for m, r in runs if not (r and self.listing.refusal(r[1].kernel, r[0]))
                ]
                runs = taken or runs
            self._kernels |= {(r[0].kernel, r[0].call.factory): r[1].kernel for _, r in runs if r}
            found = [(measurement, run[0]) for measurement, run in runs if run]
            if found and self._known is None:
                self._note_timings([(measurement, *run) for measurement, run in runs if run])
            return self._note_search(result, found) if found else result

        hooks.set_jit(hooks.Hooks(launch, search))
        jit.on_each_new_kernel(naming.note_origin)
        after_import("cuda.tile.jax", self._watch_jax)

    def _watch_jax(self) -> None:
        from tilebuild.cutile import jax_lowering
        from tilebuild.runtime.live.jax_calls import stand_ins, with_real_strides

        def note(kernel: Any, args: tuple[Any, ...]) -> None:
            if run := self._reader.read(0, kernel, stand_ins(args), with_real_strides):
                self._note_launch(kernel, run[0])

        jax_lowering.intercept(note)

    def _note_launch(self, kernel: Any, launched: Launched) -> None:
        searches = self._searches[launched.kernel]
        rivals = next(filter(None, ([*search.rivals(launched.call)] for search in searches)), [])
        for call in rivals or [launched.call]:
            own = (
                kernel
                if call.factory == launched.call.factory
                else self._kernels[launched.kernel, call.factory]
            )
            self.listing.add(own, launched._replace(call=call))

    def _note_timings(self, runs: list[tuple[Any, Launched, Call]]) -> None:
        _, best, call = runs[0]
        names = tuple(cutile.parameters_of(call.kernel))
        if search := tuning.timed_search(best.arch, names, [(m, own) for m, _, own in runs]):
            self._log(Searched(best.kernel, search))

    def _note_search(self, result: Any, found: list[tuple[Any, Launched]]) -> Any:
        """`found` has each success, the best first. Gives the result that the library gets."""
        kernel = found[0][1].kernel
        alike = [(m.config, run.call) for m, run in found if run.kernel == kernel]
        tuned, kept = tuned_parameters(alike), found if self._all_candidates else found[:1]
        if self._known is not None:
            winners = [
                (measurement, run)
                for measurement, run in found
                if is_among(run.call, self._known.get(run.kernel, ()), tuned)
            ]
            untried = self._all_candidates or not winners
            kept = found if untried else winners
            kept = [(m, run._replace(call=run.call._replace(candidate=untried))) for m, run in kept]
            result = replace(result, best=kept[0][0], successes=tuple(m for m, _ in kept))
        for _, run in kept:
            self.listing.add(self._kernels[run.kernel, run.call.factory], run)
        best = kept[0][1]
        calls = [run.call for _, run in kept if run.kernel == best.kernel]
        self._searches[best.kernel].appendleft(PastSearch(best.call, calls, tuned))
        return result


def _is_built(stream: Any, kernel: Any, args: Any) -> bool:
    """Whether the last build serves the call at full speed."""
    if not (packages.last_build and cutile.is_kernel(kernel)):
        return False
    # A malformed call goes to the JIT, which raises its own error.
    with suppress(TypeError, ValueError, OverflowError, Error):
        dispatcher = entry.binding_of(kernel)[1]
        call = dispatcher.read(stream, kernel, args)
        best = dispatcher.best(call, arch := driver.device(call.device).arch)
        return best is not None and not dispatcher.why_slow(call, arch, *best)
    return False
