"""`ct.tune.exhaustive_search` over the candidates that were shipped."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple

from tilebuild.bundle.model import Timing
from tilebuild.cutile import jit
from tilebuild.cutile import kernels as cutile
from tilebuild.errors import BundleError, NoVariantError
from tilebuild.runtime import _native, driver, match
from tilebuild.runtime.dispatch import Dispatcher
from tilebuild.runtime.facts import Call
from tilebuild.runtime.live import matching, timing, tuning
from tilebuild.runtime.live.configs import text_of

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
        names, args, pairs = self.dispatcher.names, self.call.args, self.dispatcher.compared
        return {(names[a], names[b]): match.is_at_most(args[a], args[b]) for a, b in pairs}


def exhaustive_search(
    search_space: Sequence[Any],
    stream: Any,
    grid_fn: Callable[[Any], tuple[int, ...]],
    kernel: Any,
    args_fn: Callable[[Any], tuple[Any, ...]],
    hints_fn: Callable[[Any], dict[str, Any]] | None = None,
    *,
    quiet: bool = False,
    single_run_timeout_sec: float | None = None,
    flush_l2: bool = True,
) -> Any:
    """The best shipped candidate, by the recorded timings or else by new ones. With none shipped,
    cuda-tile's own search, where it may run."""
    from cuda.tile.tune import Measurement, TuningResult

    if not len(search_space):
        raise ValueError("the search space is empty")
    failures: list[tuple[Any, type[Exception], str]] = []

    def attempt(config: Any, step: Callable[..., Any], *args: Any) -> Any:
        try:
            return step(*args)
        except BundleError:
            raise
        except Exception as error:
            failures.append((config, type(error), str(error)))
            return None

    def read(config: Any) -> _Candidate:
        made = hinted(kernel, config, hints_fn)
        table, dispatcher, *_ = matching.bind(made)
        reading, handle = _native.read(table, stream, args_fn(config))
        call = dispatcher.decode(reading, made)
        return _Candidate(config, grid_fn(config), dispatcher, call, handle)

    def timed(candidate: _Candidate) -> Timing:
        def launch(begin: Callable[[], None]) -> None:
            args = args_fn(candidate.config)
            begin()
            _native.launch(stream, candidate.grid, candidate.call.kernel, args)

        return stopwatch(launch)

    def measure(candidate: _Candidate) -> Any:
        limits = driver.device(candidate.call.device).grid_limit
        if any(
            n > min(most, _LARGEST_GRID) for n, most in zip(candidate.grid, limits, strict=False)
        ):
            raise ValueError(f"the grid {candidate.grid} is too large")
        found = recorded.get(text_of(candidate.config)) if recorded else timed(candidate)
        if found is None:
            raise NoVariantError("this candidate was not timed in the nearest recorded search")
        return Measurement(
            config=candidate.config,
            mean_us=found.mean_us,
            error_margin_us=found.error_margin_us,
            num_samples=found.num_samples,
        )

    candidates = [found for config in search_space if (found := attempt(config, read, config))]
    shipped = _shipped(candidates, False) or _shipped(candidates, True)
    if candidates and not shipped:
        first = candidates[0]
        first.dispatcher.miss(first.call, first.arch)  # raises, or warns that the JIT steps in
        options: dict[str, Any] = {"single_run_timeout_sec": single_run_timeout_sec}
        options |= {} if flush_l2 else {"flush_l2": False}  # new in 1.7
        return jit.jit_search()(
            search_space, stream, grid_fn, kernel, args_fn, hints_fn, quiet=quiet, **options
        )
    missing = (c for c in candidates if not any(c is other for other in shipped))
    failures += [(c.config, NoVariantError, "this candidate was not prebuilt") for c in missing]

    recorded = _recorded(candidates, shipped)
    with ExitStack() as stack:
        if shipped and not recorded:
            place = shipped[0].call.device, shipped[0].stream
            stopwatch = stack.enter_context(timing.stopwatch(*place, flush_l2))
        successes = [found for c in shipped if (found := attempt(c.config, measure, c))]
    if not successes:
        config, kind, text = failures[-1]
        raise ValueError(f"every candidate of the search failed; {config}: {kind.__name__}: {text}")
    best = min(successes, key=lambda measurement: measurement.mean_us)
    result = TuningResult(best=best, successes=tuple(successes), failures=tuple(failures))
    if not quiet and len(successes) > 1 and not recorded:
        print(result)
    return result


def hinted(kernel: Any, config: Any, hints_fn: Callable[[Any], dict[str, Any]] | None) -> Any:
    """The kernel that a search runs for `config`."""
    base = kernel if cutile.is_kernel(kernel) else kernel(config)
    return base.replace_hints(**hints_fn(config)) if hints_fn else base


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
