"""The one chain of hooks around `ct.launch` and `ct.tune.exhaustive_search`.

    the bundles  ->  the recorder  ->  cuda-tile's JIT, or the pretend GPU in its stead

Each link is a `Hooks`. The bundles pass on only the calls that they do not serve.
"""

import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from tilebuild.cutile import kernels

Failure = tuple[Any, type[Exception], str]  # a config, and what it raised


class Search(NamedTuple):
    """The arguments of one call of `exhaustive_search`."""

    space: Sequence[Any]
    stream: Any
    grid_fn: Callable[[Any], tuple[int, ...]]
    kernel: Any  # or a function that makes one from a config
    args_fn: Callable[[Any], tuple[Any, ...]]
    hints_fn: Callable[[Any], dict[str, Any]] | None
    options: Mapping[str, Any]  # `flush_l2` only if it is false, since it is new in 1.7

    def kernel_for(self, config: Any) -> Any:
        base = self.kernel if kernels.is_kernel(self.kernel) else self.kernel(config)
        return base.replace_hints(**self.hints_fn(config)) if self.hints_fn else base

    def result(self, timings: Sequence[tuple[Any, Any]], failures: Sequence[Failure]) -> Any:
        """What `exhaustive_search` returns, given each config that worked with its `Timing`."""
        from cuda.tile.tune import Measurement, TuningResult

        if not timings:
            why = "".join(f"; {c}: {kind.__name__}: {text}" for c, kind, text in failures[-1:])
            raise ValueError(f"every candidate of the search failed{why}")
        successes = tuple(Measurement(config=c, **timing._asdict()) for c, timing in timings)
        best = min(successes, key=lambda measurement: measurement.mean_us)
        return TuningResult(best=best, successes=successes, failures=tuple(failures))


class Hooks(NamedTuple):
    launch: Callable[..., None]
    search: Callable[[Search], Any]


def jit() -> Hooks:
    """What runs a call that no bundle serves, whoever has replaced `ct.launch` since."""
    from cuda.tile import _cext
    from cuda.tile.tune import _tune

    return _hooks(_cext.launch, _tune.exhaustive_search)


def public() -> Hooks:
    """What a program calls now. A library may have put a wrapper of its own there."""
    import cuda.tile.tune

    return _hooks(cuda.tile.launch, cuda.tile.tune.exhaustive_search)


def set_public(launch: Callable[..., None], search: Callable[[Search], Any] | None = None) -> None:
    """Without `search`, the search stays as it is."""
    import cuda.tile.tune

    cuda.tile.launch = launch
    if search:
        cuda.tile.tune.exhaustive_search = _entry_point(search)


def set_jit(hooks: Hooks) -> None:
    """Puts `hooks` at the JIT's end of the chain. Call it before any bundle is activated."""
    from cuda.tile import _cext
    from cuda.tile.tune import _tune

    set_public(*hooks)
    _cext.launch, _tune.exhaustive_search = hooks.launch, _entry_point(hooks.search)


def timeout_error() -> type[Exception]:
    module = sys.modules.get("cuda.tile.tune._tune_utils")
    return getattr(module, "TileLaunchTimeoutError", RuntimeError)


def _hooks(launch: Callable[..., None], exhaustive_search: Callable[..., Any]) -> Hooks:
    return Hooks(launch, lambda search: exhaustive_search(*search[:-1], **search.options))


def _entry_point(run: Callable[[Search], Any]) -> Callable[..., Any]:
    def exhaustive_search(
        search_space: Sequence[Any],
        stream: Any,
        grid_fn: Any,
        kernel: Any,
        args_fn: Any,
        hints_fn: Any = None,
        *,
        quiet: bool = False,
        single_run_timeout_sec: float | None = None,
        flush_l2: bool = True,
    ) -> Any:
        if not len(search_space):
            raise ValueError("the search space is empty")
        options: dict[str, Any] = {"quiet": quiet, "single_run_timeout_sec": single_run_timeout_sec}
        options |= {} if flush_l2 else {"flush_l2": False}
        return run(Search(search_space, stream, grid_fn, kernel, args_fn, hints_fn, options))

    return exhaustive_search
