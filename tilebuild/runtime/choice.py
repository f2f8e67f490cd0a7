"""Chooses, among the variants that were shipped for a kernel, the best valid one for a call."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from tilebuild.bundle.constants import name_of
from tilebuild.bundle.hints import HintValue, hints_for
from tilebuild.bundle.identity import KernelId
from tilebuild.bundle.model import Annotation, Hints, KernelEntry, Variant
from tilebuild.bundle.reader import Bundle
from tilebuild.runtime import match
from tilebuild.runtime.facts import Call, ValueFacts


class Shipped(NamedTuple):
    """A kernel in one bundle."""

    bundle: Bundle
    entry: KernelEntry


class Chooser:
    """Considers the variants of `shipped` that have the given hints."""

    def __init__(
        self,
        name: KernelId,
        parameters: Mapping[str, Annotation],
        shipped: Iterable[Shipped],
        hints: Mapping[str, HintValue],
    ) -> None:
        self.name, self.parameters, self.hints = name, parameters, hints
        self.names = tuple(parameters)
        self.shipped = tuple(shipped)
        self._class_marks: dict[type, str | None] = {}
        self._class_guards: list[Any] = []

    def choose(self, call: Call, arch: str) -> tuple[Shipped, Variant] | None:
        valid = (
            pair
            for pair in self.candidates(call, arch)
            if match.is_valid(self.names, pair[1].params, call.args)
        )
        return min(valid, key=lambda pair: pair[1].priority, default=None)

    def has_hints(self, variant: Variant, arch: str) -> bool:
        return self.asked_of(variant.hints) == hints_for(arch, self.hints)

    def asked_of(self, hints: Hints) -> Hints:
        return tuple(pair for pair in hints if pair[0] in self.hints)

    def changed_class(self, source: Shipped, call: Call) -> str | None:
        """An enum or dataclass among the arguments that is not what it was at build time."""
        for cls in call.classes:
            name = name_of(cls)
            if name in source.entry.classes and not name.startswith("cuda.tile:"):
                if cls not in self._class_marks:
                    from tilebuild.cutile import fingerprint

                    mark = fingerprint.of_class(cls)
                    self._class_guards += mark.guards
                    self._class_marks[cls] = mark.digest
                if not self.same_class(source.entry.classes[name], self._class_marks.get(cls, "")):
                    return name
        return None

    def same_class(self, built: str | None, now: str | None) -> bool:
        # A loaded kernel needs no source at run time, so a class without one goes by its name.
        return built is None or now is None or built == now

    def candidates(self, call: Call, arch: str) -> Iterator[tuple[Shipped, Variant]]:
        wanted = hints_for(arch, self.hints)
        for source in self.shipped:
            given = [call.args[index] for index in source.entry.selectors]
            selectors = [arg.constant if isinstance(arg, ValueFacts) else None for arg in given]
            if None in selectors or self.changed_class(source, call):
                continue
            for variant in source.bundle.candidates(source.entry, arch, selectors):
                if self.asked_of(variant.hints) == wanted:
                    yield source, variant
