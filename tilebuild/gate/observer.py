"""Runs inside a process under `coverage` or `compare`: counts what the bundle served."""

import os
import sys
from collections import Counter
from collections.abc import Hashable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, NamedTuple

from tilebuild.bundle.exclusion import is_excluded
from tilebuild.bundle.identity import KernelId
from tilebuild.cutile import kernels as cutile
from tilebuild.errors import BundleError
from tilebuild.gate import hiding
from tilebuild.gate.events import Tally
from tilebuild.runtime import cards, counts, driver, entry, packages
from tilebuild.runtime.observer import Chosen, Missed, Observer
from tilebuild.sweeping import runs
from tilebuild.watching.events import Counts, Log, Notice
from tilebuild.watching.sharing import at_end


class Fate(NamedTuple):
    """Of a launch in a sweep."""

    verdict: str  # a field of Counts
    miss: Hashable = None  # its key


class Gate(Observer):
    def __init__(self, log: Log, package: str) -> None:
        self.log, self._package = log, package
        self._misses, self._explained = Counter[Hashable](), set[Hashable]()
        self._excluded = Counter[str]()
        self._unknown_to_stats = 0  # the launches that it ignored, less those that were excluded
        self._stall, self._counted = (0.0, ""), Counts()
        self._is_activating = self._is_asked_for = self._has_advised = False
        at_end(self.tally)
        os.register_at_fork(after_in_child=self._start_afresh)

    def activate(self) -> None:
        self._is_activating = True
        try:
            # A wheel that activates itself takes only the kernels of its own packages.
            entry.activate(self._package, scoped=packages.require(self._package).manifest.activates)
        except BundleError as error:
            self.log(Missed(self._package, "", str(error), str(error)))
        finally:
            self._is_activating = False

    def _launches(self) -> Counts:
        now = counts.stats()
        return Counts(now.hits, now.slow, now.jit + now.misses + self._unknown_to_stats)

    def tally(self) -> None:
        new = Counts(*(a - b for a, b in zip(self._launches(), self._counted, strict=True)))
        if any(new) or self._excluded:
            misses, excluded = tuple(self._misses.items()), tuple(self._excluded.items())
            self.log(Tally(os.urandom(8), new, misses, self._stall, excluded))
        self._forget()

    @contextmanager
    def uncounted(self) -> Iterator[None]:
        """The launches in this block are left out of the tally."""
        self.tally()
        yield
        self._forget()

    def launch(self, stream: Any, grid: Any, kernel: Any, args: Any, /, **options: Any) -> None:
        before = counts.stats()
        try:
            super().launch(stream, grid, kernel, args, **options)
        finally:
            if runs.is_running() and (now := counts.stats()) != before:
                module = cutile.origin_of(kernel).module if cutile.is_kernel(kernel) else ""
                runs.note(module, module, Fate("slow" if now.slow > before.slow else "served"))

    def compiler_shown(self) -> AbstractContextManager[None]:
        return hiding.showing()  # cuda-tile remembers where it has once found the compiler

    def asked_for(self, package: str) -> None:
        if package != self._package or self._is_activating:
            return
        if not self._is_asked_for and "cuda.tile" in sys.modules:
            from tilebuild.runtime.live import activation

            if late := activation.late_warning(self._package, entry.launch):
                self.log(Notice(f"without this gate, {late}"))
        self._is_asked_for = True

    def chose(self, event: Chosen) -> None:
        self._advise(event)
        self.log(event)

    def stalled(self, kernel: KernelId, seconds: float) -> None:
        self._stall = max(self._stall, (seconds, kernel))

    def missed(self, event: Missed) -> None:
        if event.key not in self._explained:
            self._explained.add(event.key)
            self.log(event)

    def left(self, key: Hashable) -> None:
        self._misses[key] += 1
        runs.note(None, "", Fate("missed", key))

    def excluded(self, kernel: KernelId) -> None:
        self._excluded[kernel] += 1
        self._unknown_to_stats -= 1

    def ignored(self, kernel: Any) -> None:
        name = cutile.origin_of(kernel) if cutile.is_kernel(kernel) else None
        bundle = packages.require(self._package)
        arch = driver.device(cards.own()).arch
        if name is None or is_excluded(bundle.manifest.excluded, name, arch):
            return
        own = sorted({found.module.partition(".")[0] for found in bundle.kernels})
        why = (
            f"{name} is not prebuilt. The installed wheel takes over only the kernels of "
            f"{', '.join(own)}, so the JIT compiles this one. Record this command, and build again."
        )
        self.missed(Missed(name, "", name, why))
        self.left(name)
        self._unknown_to_stats += 1

    def _advise(self, hit: Chosen) -> None:
        if self._is_asked_for or self._has_advised or hit.package != self._package:
            return
        self._has_advised = True
        own = (
            m for name, m in [*sys.modules.items()] if f"{name}.".startswith(f"{self._package}.")
        )
        launches_itself = any("tilebuild" in vars(module) for module in own)
        if not (launches_itself or packages.require(self._package).manifest.activates):
            self.log(
                Notice(
                    f"warning: the command uses {self._package} only because this gate activated "
                    "it. Put `activate = true` in tile.toml, or import it before the library."
                )
            )

    def _forget(self) -> None:
        self._counted = self._launches()
        self._misses.clear()
        self._excluded.clear()

    def _start_afresh(self) -> None:
        self._unknown_to_stats = 0
        self._forget()
