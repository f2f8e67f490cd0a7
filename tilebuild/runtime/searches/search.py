"""`ct.tune.exhaustive_search` over the candidates that were shipped."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Any, NamedTuple

from tilebuild.bundle.expressions import Argument, Condition, Operation
from tilebuild.bundle.facts import Call, integers_among
from tilebuild.bundle.model import Timing, Variant, ordered_pairs
from tilebuild.cutile import hooks
from tilebuild.errors import BundleError, NoVariantError
from tilebuild.runtime import _native, driver, observer
from tilebuild.runtime.dispatch import Dispatcher
from tilebuild.runtime.live import matching
from tilebuild.runtime.searches import timing, tuning
from tilebuild.runtime.searches.configs import text_of

_LARGEST_GRID = 2**24 - 1


class _Candidate(NamedTuple):
    config: Any
    grid: tuple[int, ...]
    dispatcher: Dispatcher
    call: Call
    stream: int

    @property
    def arch(self) -> str:
        return driver.device(self.call.device).arch

    @property
    def orders(self) -> tuning.Orders:
        names, args = self.dispatcher.names, self.call.args
        variants = (
            self.dispatcher.candidates(s, self.call, self.arch) for s in self.dispatcher.shipped
        )
        pairs = {pair for found in variants for variant in found for pair in _ordered(variant)}
        values = {(names[a], names[b]): integers_among([args[a], args[b]]) for a, b in pairs}
        return {pair: len(both) == 2 and both[0] <= both[1] for pair, both in values.items()}


def _ordered(variant: Variant) -> Iterator[tuple[int, int]]:
    """The positions of the stop and the step of each persistent loop that it runs only once."""
    yield from ordered_pairs(variant.params)
    for condition in variant.lifting.loops if variant.lifting else ():
        match condition:
            case Condition(Operation("sub", (Argument(stop, _), Argument(step, _))), None, 0):
                yield stop, step


def over_bundles(search: hooks.Search, times_anew: bool = False) -> Any:
    """Finds the best shipped candidate, by the recorded timings or else by timing them now.

    If none was shipped, cuda-tile's own search runs where that is allowed. A recording passes
    `times_anew`, and gets None in that case.
    """
    failures: list[hooks.Failure] = []
    limit = search.options.get("single_run_timeout_sec")

    def attempt(config: Any, step: Callable[..., Any], *args: Any) -> Any:
        try:
            return step(*args)
        except BundleError:
            raise
        except Exception as error:
            failures.append((config, type(error), str(error)))
            return None

    def read(config: Any) -> _Candidate:
        made = search.kernel_for(config)
        table, dispatcher, *_ = matching.bind(made)
        reading, handle = _native.read(table, search.stream, search.args_fn(config))
        call = dispatcher.decode(reading, made)
        return _Candidate(config, search.grid_fn(config), dispatcher, call, handle)

    def timed(candidate: _Candidate) -> Timing:
        def launch(begin: Callable[[], None]) -> None:
            args = search.args_fn(candidate.config)
            begin()
            _native.launch_unobserved(search.stream, candidate.grid, candidate.call.kernel, args)

        if limit is not None and (
            taken := candidate.dispatcher.best(candidate.call, candidate.arch)
        ):
            from tilebuild.runtime.searches import trial

            table, (source, variant) = candidate.dispatcher.table, taken
            args = search.args_fn(candidate.config)
            reading = _native.read(table, search.stream, args)[0]
            call = candidate.dispatcher.decode(reading, candidate.call.kernel)
            image = source.bundle.fatbin(variant.fatbin)
            trial.run(image, variant, call, reading, candidate.grid, candidate.stream, limit)
        return stopwatch(launch, limit)

    def measure(candidate: _Candidate) -> tuple[Any, Timing]:
        check_grid(candidate.grid, candidate.call.device)
        found = recorded.get(text_of(candidate.config)) if recorded else timed(candidate)
        if found is None:
            raise NoVariantError("this candidate was not timed in the nearest recorded search")
        if limit is not None and found.mean_us > 1e6 * limit:
            raise timing.timeout(limit)
        return candidate.config, found

    candidates = [found for config in search.space if (found := attempt(config, read, config))]
    shipped = _shipped(candidates, False) or _shipped(candidates, True)
    if candidates and not shipped:
        first = candidates[0]
        if times_anew:
            return None
        first.dispatcher.miss(first.call, first.arch)  # raises, or warns that the JIT steps in
        return hooks.jit().search(search)
    missing = (c for c in candidates if not any(c is other for other in shipped))
    failures += [(c.config, NoVariantError, "this candidate was not prebuilt") for c in missing]

    recorded = {} if times_anew else _recorded(candidates, shipped)
    with ExitStack() as stack:
        if shipped and not recorded:
            where = shipped[0].call.device, shipped[0].stream
            flush_l2 = search.options.get("flush_l2", True)
            stopwatch = stack.enter_context(timing.for_a_search(*where, flush_l2))
        timings = [found for c in shipped if (found := attempt(c.config, measure, c))]
    result = search.result(timings, failures)
    # Under `coverage`, thousands of searches would bury the report.
    if not (search.options["quiet"] or recorded or observer.current) and len(timings) > 1:
        print(result)
    return result


def check_grid(grid: Any, device: int) -> None:
    """A launch skips an empty grid, but cuda-tile's search counts that as a failure."""
    limits = (min(most, _LARGEST_GRID) for most in driver.device(device).grid_limit)
    if not isinstance(grid, tuple) or len(grid) > 3 or not all(isinstance(n, int) for n in grid):
        raise TypeError(f"the grid must be a tuple of at most 3 ints, not {grid!r}")
    if any(n < 1 for n in grid):
        raise ValueError(f"the grid {grid} is empty")
    if any(n > most for n, most in zip(grid, limits, strict=False)):
        raise ValueError(f"the grid {grid} is too large")


def _shipped(candidates: list[_Candidate], any_hints: bool) -> list[_Candidate]:
    return [c for c in candidates if c.dispatcher.choose(c.call, c.arch, any_hints)]


def _recorded(candidates: list[_Candidate], shipped: list[_Candidate]) -> dict[str, Timing]:
    """By config; empty where the bundle has no timings for these."""
    entries = {id(entry): entry for c in shipped for _, entry in c.dispatcher.shipped}.values()
    searches = [s for entry in entries for s in entry.searches if s.arch == shipped[0].arch]
    if not searches:
        return {}
    names = shipped[0].dispatcher.names
    problem = tuning.problem_of(names, [c.call for c in candidates if c.dispatcher.names == names])
    return tuning.nearest(searches, *problem, {text_of(c.config): c.orders for c in shipped})
