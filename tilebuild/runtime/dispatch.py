"""The slow path of a launch: choose the best valid variant for a key, and load it."""

import struct
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from tilebuild.bundle.constants import name_of
from tilebuild.bundle.hints import HintValue, hints_for
from tilebuild.bundle.layouts import SLOW
from tilebuild.bundle.model import Annotation, Hints, KernelEntry, Variant, short_name
from tilebuild.bundle.reader import Bundle
from tilebuild.runtime import _native, driver, facts, match
from tilebuild.runtime.facts import Call, Reading, ValueFacts

# A CUfunction, the GPU's grid limits, and what match.recipe gives.
Choice = tuple[int, tuple[int, ...], bytes, bytes]
# The table and its dispatcher; the guards of the kernel, and those of its arguments' classes.
Binding = tuple[_native.Table, "Dispatcher", list[Any], list[Any]]

# `tilebuild coverage` listens here for each choice and each miss.
listener: Callable[[dict[str, Any]], None] | None = None

_warned: set[tuple[str, str]] = set()


class Source(NamedTuple):
    bundle: Bundle
    entry: KernelEntry


class Dispatcher:
    """Chooses among the variants of `sources` that have the given hints."""

    def __init__(
        self,
        name: str,
        parameters: Mapping[str, Annotation],
        sources: Iterable[Source],
        hints: Mapping[str, HintValue],
    ) -> None:
        self.name, self.parameters, self.hints = name, parameters, hints
        self.names = tuple(parameters)
        self.sources = tuple(sources)
        watched = (
            sorted({word for source in self.sources for word in source.entry.watched[index]})
            for index in range(len(self.names))
        )
        packed = tuple(struct.pack(f"{len(words)}Q", *words) for words in watched)
        self.table = _native.Table(short_name(name), self.names, packed)
        self._class_marks: dict[type, str | None] = {}
        self._class_guards: list[Any] = []

    def binding(self, guards: list[Any]) -> Binding:
        if not _native.holds(self._class_guards):
            self.table.clear()
            self._class_marks.clear()
            self._class_guards.clear()
        return self.table, self, guards, self._class_guards

    def resolve(self, reading: Reading) -> Choice:
        call = self.decode(reading)
        arch, grid_limit = driver.device(call.device)
        best = self.choose(call, arch)
        if best is None:
            return self.miss(call, arch)
        source, variant = best
        handle = driver.load_function(source.bundle, variant)
        slow = self._why_slow(call, arch, variant) if variant.layout in SLOW else None
        if listener:
            where = {"package": source.bundle.package, "kernel": source.entry.name, "arch": arch}
            listener({**where, "symbol": variant.symbol, "slow": slow})
        if slow:
            warn_once(self.name, "slow", slow)
        return handle, grid_limit, *match.recipe(variant.params, call)

    def decode(self, reading: Reading) -> Call:
        return facts.decode(reading, short_name(self.name), self.names)

    def choose(self, call: Call, arch: str) -> tuple[Source, Variant] | None:
        valid = (
            pair
            for pair in self._candidates(call, arch)
            if match.is_valid(self.names, pair[1].params, call.args)
        )
        return min(valid, key=lambda pair: pair[1].rank, default=None)

    def has_hints(self, variant: Variant, arch: str) -> bool:
        return self.asked_of(variant.hints) == hints_for(arch, self.hints)

    def asked_of(self, hints: Hints) -> Hints:
        return tuple(pair for pair in hints if pair[0] in self.hints)

    def changed_class(self, source: Source, call: Call) -> str | None:
        """An enum or dataclass among the arguments that is not what it was at build time."""
        for cls in call.classes:
            name = name_of(cls)
            if name in source.entry.classes and not name.startswith("cuda.tile:"):
                if cls not in self._class_marks:
                    from tilebuild.bundle import fingerprint

                    mark = fingerprint.of_class(cls)
                    self._class_guards += mark.guards
                    self._class_marks[cls] = mark.digest
                if not self.same_class(source.entry.classes[name], self._class_marks.get(cls, "")):
                    return name
        return None

    def same_class(self, built: str | None, now: str | None) -> bool:
        # A loaded kernel needs no source at run time, so a class without one goes by its name.
        return built is None or now is None or built == now

    def miss(self, call: Call, arch: str) -> Choice:
        from tilebuild.runtime import explain

        raise self.report(explain.miss(self, call, arch), arch)

    def report(self, error: Exception, arch: str) -> Exception:
        if listener:
            listener({"kernel": self.name, "arch": arch, "miss": str(error)})
        return error

    def _candidates(self, call: Call, arch: str) -> Iterator[tuple[Source, Variant]]:
        wanted = hints_for(arch, self.hints)
        for source in self.sources:
            given = [call.args[index] for index in source.entry.selectors]
            selectors = [arg.constant if isinstance(arg, ValueFacts) else None for arg in given]
            if None in selectors or self.changed_class(source, call):
                continue
            for variant in source.bundle.candidates(source.entry, arch, selectors):
                if self.asked_of(variant.hints) == wanted:
                    yield source, variant

    def _why_slow(self, call: Call, arch: str, chosen: Variant) -> str | None:
        from tilebuild.runtime import explain

        faster = (v for _, v in self._candidates(call, arch) if v.rank < chosen.rank)
        return explain.slow_layout(self, call, chosen, faster)


def warn_once(kernel: str, about: str, message: str) -> None:
    if (kernel, about) not in _warned:
        _warned.add((kernel, about))
        warnings.warn(f"tilebuild: {message}", RuntimeWarning, stacklevel=_user_level())


def _user_level() -> int:
    level, frame = 1, sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("tilebuild."):
        level, frame = level + 1, frame.f_back
    return level
