"""Moves a slow call that repeats to the JIT's code, once a thread has compiled that."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from tilebuild.cutile import background, hooks
from tilebuild.cutile.recognizing import fingerprint
from tilebuild.cutile.recognizing.fingerprint import Fingerprint
from tilebuild.runtime import driver
from tilebuild.runtime.dispatch import Route
from tilebuild.runtime.remembering import remember

_REPEATS = 3


class Mover:
    """For the kernel objects that share a dispatcher."""

    def __init__(self, kernel: Any, own: Fingerprint) -> None:
        # The thread reads the kernel's globals later than the launch did. Only a plain kernel's
        # digest shows whether they have changed, so no other kernel is compiled there.
        self._is_plain = own.plain
        self.twin = background.twin_of(
            kernel, lambda: fingerprint.of_kernel(kernel).digest == own.digest
        )
        self._seen: dict[int, int | background.Compile] = {}

    def launch(
        self, stream: int, grid: Any, kernel: Any, args: Any, options: Mapping[str, bool], key: int
    ) -> Route:
        """Whatever the JIT fails at, the slow variant still serves."""
        seen, jit = self._seen.get(key, 0), hooks.jit().launch
        is_due = seen.is_ready if isinstance(seen, background.Compile) else seen + 1 >= _REPEATS
        if is_due and self._is_plain:
            try:
                jit(stream, grid, self.twin, args, **options)
                return Route.MOVED
            except background.Compile as started:
                seen = started.with_traceback(None)  # which would keep the arguments alive
            except Exception:
                seen = background.Compile()  # it is never started
        # A graph keeps what it captured, so here it pays to wait.
        if not (isinstance(seen, background.Compile) and seen.has_failed) and _is_capturing(stream):
            with suppress(Exception):
                jit(stream, grid, kernel, args, **options)
                return Route.WENT
        remember(self._seen, key, seen + 1 if isinstance(seen, int) else seen)
        return Route.STAYS


def _is_capturing(stream: int) -> bool:
    return bool(stream and driver.call("cuStreamIsCapturing", stream))
