"""Runs inside a recorded process: decides which launches become rows, and which rows still fit."""

from collections.abc import Callable, Hashable
from functools import cache
from typing import Any

from tilebuild.bundle.identity import KernelId
from tilebuild.cutile import versions
from tilebuild.cutile.model import Rejected
from tilebuild.errors import ConfigError
from tilebuild.record import importable
from tilebuild.record.events import Event, Launched, Notice, NotRecorded, Served, Unfit
from tilebuild.record.needs import Needs
from tilebuild.record.orders import Recording

_ENOUGH = 8  # with fewer rows than this, a new one still gets an exact variant


class Listing:
    def __init__(self, log: Callable[[Event], None], orders: Recording, validates: bool) -> None:
        """With `validates`, the front end checks each call, since no JIT has accepted it."""
        self._log, self._orders, self._validates = log, orders, validates
        self._needs, self._listed = Needs(), set[Hashable]()
        self._read: set[Hashable] = set()
        self.findings: set[tuple[Hashable, Hashable]] | None = None  # during a sweep's step

    def refusal(self, kernel: Any, launch: Launched) -> str:
        try:
            self._needs.of(kernel, launch.kernel, launch.call, launch.arch)
        except Rejected as error:
            return str(error)
        return ""

    def add(self, kernel: Any, launch: Launched) -> None:
        name, call, is_swept = launch.kernel, launch.call, self.findings is not None
        if self._generalizes(name) and (problem := versions.why_cannot_lift()):
            self._log(Notice(f"warning: every distinct call is recorded. {problem}"))
        self._read_earlier(kernel, launch)
        try:
            need = self._needs.of(kernel, name, call, launch.arch)
        except Rejected as error:
            refused = NotRecorded(name, str(error).partition("\n")[0])
            return None if call.candidate else self._log(refused if self._validates else launch)
        key = need.key if self._generalizes(name) else (name, call)
        is_new = (key, False) not in self._listed and (key, call.candidate) not in self._listed
        is_known = (key, False) in self._listed or (key, True) in self._listed
        if self.findings is not None:
            self.findings.add((name, key))
            self._listed.add((key, call.candidate))
        rows = len(self._orders.earlier.kernels.get(name, ()))
        if is_new or not (is_swept or rows >= _ENOUGH or name in self._orders.earlier.swept):
            self._log(launch._replace(is_swept=is_swept, kept=need.kept, is_known=is_known))
        else:
            self._log(Served(name, is_swept))

    def _generalizes(self, name: KernelId) -> bool:
        return self._orders.settings is None or self._orders.settings.generalizes(name)

    def _read_earlier(self, kernel: Any, launch: Launched) -> None:
        """Checks the file's rows at their kernel's first launch, or if their library changed."""
        name, earlier, top = (
            launch.kernel,
            self._orders.earlier,
            launch.kernel.module.partition(".")[0],
        )
        if top not in self._read:
            self._read.add(top)
            installed = (r for r in importable.requirements(top) if r.version)
            if any(earlier.versions.get(r.name) != r.version for r in installed):
                for other in earlier.kernels:
                    if isinstance(other, KernelId) and other.module.partition(".")[0] == top:
                        self._check(other, launch.arch)
        if (key := (name, launch.call.factory, launch.arch)) not in self._read:
            self._read.add(key)
            self._check(name, launch.arch, kernel, launch.call.factory)

    def _check(self, name: KernelId, arch: str, kernel: Any = None, factory: Any = None) -> None:
        """With a `kernel`, only the rows that are its own."""
        for call, archs in self._orders.earlier.kernels.get(name, {}).items():
            if (
                kernel
                and call.factory != factory
                or not (kernel or not versions.why_cannot_build())
            ):
                continue
            own = arch if {arch, "all"} & archs else min(archs)
            try:
                need = self._needs.of(
                    kernel or installed_kernel(name, call.factory), name, call, own
                )
            except (Rejected, ConfigError) as error:
                self._log(Unfit(name, call, str(error).partition("\n")[0]))
                continue
            if "all" in archs or archs >= {arch, *self._orders.other_archs}:
                self._listed.add(
                    (need.key if self._generalizes(name) else (name, call), call.candidate)
                )


def installed_kernel(name: KernelId, factory: Any) -> Any:
    """The one that a build would get. Raises ConfigError."""
    from tilebuild.builder.frontend.messages import Recipe

    return _catalog(name.module).kernel(Recipe(name, factory))


@cache
def _catalog(module: str) -> Any:
    from tilebuild.builder.frontend import discovery, importing

    importing.import_module(module)
    return discovery.Catalog([module])
