"""The one place where a command that watches a process attaches to the runtime."""

from collections.abc import Callable, Hashable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

from tilebuild.bundle.identity import KernelId
from tilebuild.runtime import _native


class Chosen(NamedTuple):
    package: str
    kernel: KernelId
    arch: str
    is_loaded: bool  # it is no live kernel
    symbol: str
    slow: str | None  # why, if it is


class Missed(NamedTuple):
    kernel: str
    arch: str
    key: Hashable  # equal for the misses that one row would cure
    why: str


class Observer:
    """As it is, it changes nothing."""

    def launch(self, stream: Any, grid: Any, kernel: Any, args: Any, /, **options: Any) -> None:
        """Gets every launch through tilebuild, and must make it."""
        _native.launch_unobserved(stream, grid, kernel, args, **options)

    def search(self, given: Any, run: Callable[..., Any]) -> Any:
        """Gets every search of an activated pack, and must answer it. `run` is `over_bundles`."""
        return run(given)

    def compiler_shown(self) -> AbstractContextManager[None]:
        """The runtime looks for the compiler inside this, in case the observer hides it."""
        return nullcontext()

    def asked_for(self, package: str) -> None:
        """Some code loads or activates this package."""

    def chose(self, event: Chosen) -> None:
        """A new kind of call has found a variant."""

    def stalled(self, kernel: KernelId, seconds: float) -> None:
        """How long that took, with loading the variant."""

    def missed(self, event: Missed) -> None:
        """A new kind of call has found none."""

    def left(self, key: Hashable) -> None:
        """A launch with that miss has raised, or gone to the JIT."""

    def ignored(self, kernel: Any) -> None:
        """A launch goes to the JIT untouched, since no activated pack has the kernel's package."""

    def excluded(self, kernel: KernelId) -> None:
        """A launch has gone to the JIT, as the pack's `exclude` says."""


current: Observer | None = None


def attach(observer: Observer) -> None:
    global current
    current = observer
    _native.observe(observer.launch)
