"""Runs inside a recorded process: decides which launches become rows, and which rows still fit."""

import hashlib
from collections.abc import Hashable
from contextlib import suppress
from functools import partial
from typing import Any

from tilebuild.bundle.exclusion import is_excluded
from tilebuild.bundle.identity import KernelId
from tilebuild.cutile import versions
from tilebuild.cutile.model import Rejected
from tilebuild.errors import ConfigError
from tilebuild.needs.asking import Answer, Asker, Needed, as_it_is
from tilebuild.record import importable, overlaps
from tilebuild.record.events import InPlace, Launched, NotRecorded, Served, Unfit
from tilebuild.record.file import ALL_ARCHS
from tilebuild.record.terms import Terms
from tilebuild.runtime.live.identity import identity_of
from tilebuild.spec.observed import ObservedCall
from tilebuild.sweeping import entry as sweeping
from tilebuild.sweeping import runs
from tilebuild.watching.events import Log, Notice
from tilebuild.watching.installed import installed_kernel, why_gone
from tilebuild.watching.sharing import at_end


class Listing:
    def __init__(self, log: Log, terms: Terms, validates: bool) -> None:
        """With `validates`, the front end checks each call, since no JIT has accepted it."""
        self._log, self._terms, self._validates = log, terms, validates
        self._asker, self._listed = Asker(), set[tuple[Needed, bool]]()  # is it a mere candidate?
        self._read: set[Hashable] = set()
        self._found: set[tuple[Needed, bool]] = set()
        self.swept: dict[KernelId, list[Launched]] = {}  # the rows that the last sweep found

    def start_sweep(self) -> None:
        """A sweep's rows must not depend on which others ran in the same process."""
        self._found.clear()
        self.swept.clear()

    def refusal(self, kernel: Any, launch: Launched) -> str:
        try:
            self._needed(kernel, launch.kernel, launch.call, launch.arch)
        except Rejected as error:
            return str(error)
        return ""

    def add(self, kernel: Any, launch: Launched) -> None:
        """A launch becomes a row unless the file, or an earlier point of a sweep, had its need."""
        name, call, is_swept = launch.kernel, launch.call, runs.is_running()
        settings = self._terms.settings
        if (
            settings
            and is_excluded(settings.exclude, name, launch.arch)
            and not self._terms.other_archs
        ):
            runs.note(name, name.module, "excluded")
            return self._log(Served(name, False))
        if self._generalizes(name) and (problem := versions.why_cannot_lift()):
            self._log(Notice(f"warning: every distinct call is recorded. {problem}"))
        self._read_earlier(kernel, launch)
        try:
            needed, kept, use = self._needed(kernel, name, call, launch.arch)
        except Rejected as error:
            refused = NotRecorded(name, str(error).partition("\n")[0])
            return None if call.candidate else self._log(refused if self._validates else launch)
        for group in overlaps.racing(launch.overlaps, use) if use else ():
            self._log(InPlace(name, group))
        if is_swept:
            runs.note(name, name.module, needed)
        same = {(needed, False), (needed, call.candidate)}
        if same & self._listed or is_swept and same & self._found:
            return self._log(Served(name, is_swept))
        need = hashlib.sha256(repr(needed).encode(errors="replace")).digest()
        row = launch._replace(is_swept=is_swept, kept=kept, need=need, turn=sweeping.turn)
        self._log(row._replace(is_known=(needed, True) in self._listed))
        if is_swept:
            self._found.add((needed, call.candidate))
            self.swept.setdefault(name, []).append(row)

    def _needed(self, kernel: Any, name: KernelId, call: ObservedCall, arch: str) -> Answer:
        shared = None if call.factory is None else identity_of(kernel)[0].open_digest
        answer = self._asker.about(kernel, name, call, arch, shared)
        is_general = self._generalizes(name)
        return answer if is_general else answer._replace(needed=as_it_is(name, call, arch))

    def _generalizes(self, name: KernelId) -> bool:
        return self._terms.settings is None or self._terms.settings.generalizes(name)

    def _read_earlier(self, kernel: Any, launch: Launched) -> None:
        """Checks the file's rows at their kernel's first launch, or if their library changed."""
        name, earlier, arch = launch.kernel, self._terms.earlier, launch.arch
        if (top := name.module.partition(".")[0]) not in self._read:
            self._read.add(top)
            own = [
                k
                for k in earlier.kernels
                if isinstance(k, KernelId) and k.module.partition(".")[0] == top
            ]
            installed = (r for r in importable.requirements(top) if r.version)
            if any(earlier.versions.get(r.name) != r.version for r in installed):
                for other in own:
                    self._check(other, arch)
            # The library may still be in the middle of its import.
            at_end(partial(self._drop_those_gone, own, arch))
        if (name, arch) not in self._read:
            self._check(name, arch, kernel if launch.call.factory is None else None)
            if launch.call.factory is not None and name in earlier.kernels:
                with suppress(ConfigError):  # a factory may set globals, so its own call goes last
                    installed_kernel(name, launch.call.factory)

    def _drop_those_gone(self, kernels: list[KernelId], arch: str) -> None:
        """A library may define a kernel only for some cards, so this goes by the card's rows."""
        for name in (name for name in kernels if (name, arch) not in self._read):
            rows = self._terms.earlier.kernels[name]
            if any({arch, ALL_ARCHS} & archs for archs in rows.values()) and (
                why := why_gone(name)
            ):
                for call in rows:
                    self._log(Unfit(name, call, why))

    def _check(self, name: KernelId, arch: str, kernel: Any = None) -> None:
        self._read.add((name, arch))
        if not kernel and versions.why_cannot_build():
            return
        for call, archs in self._terms.earlier.kernels.get(name, {}).items():
            own = arch if {arch, ALL_ARCHS} & archs else min(archs)
            try:
                needed, *_ = self._needed(
                    kernel or installed_kernel(name, call.factory), name, call, own
                )
            except (Rejected, ConfigError) as error:
                self._log(Unfit(name, call, str(error).partition("\n")[0]))
                continue
            if ALL_ARCHS in archs or archs >= {arch, *self._terms.other_archs}:
                self._listed.add((needed, call.candidate))
