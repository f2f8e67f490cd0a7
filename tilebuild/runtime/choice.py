"""Chooses, among the variants that were shipped for a kernel, the best valid one for a call."""

import heapq
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from tilebuild.bundle.constants import name_of
from tilebuild.bundle.hints import HINT_VALUES, HintValue, hints_for
from tilebuild.bundle.identity import KernelId
from tilebuild.bundle.model import (
    Annotation,
    Hints,
    KernelEntry,
    ManifestKernel,
    Variant,
    fixed_values,
    strength,
)
from tilebuild.bundle.reader import Bundle
from tilebuild.runtime import match
from tilebuild.runtime.facts import Call, ValueFacts


class Shipped(NamedTuple):
    """A kernel in one bundle."""

    bundle: Bundle
    entry: KernelEntry

    @property
    def listing(self) -> ManifestKernel:
        return self.bundle.kernels[self.entry.name]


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

    def best(self, call: Call, arch: str) -> tuple[Shipped, Variant] | None:
        return self.choose(call, arch) or self.choose(call, arch, any_hints=True)

    def choose(
        self, call: Call, arch: str, any_hints: bool = False
    ) -> tuple[Shipped, Variant] | None:
        return next(self.valid(call, arch, any_hints), None)

    def valid(
        self, call: Call, arch: str, any_hints: bool = False
    ) -> Iterator[tuple[Shipped, Variant]]:
        """The best first. A priority orders one kernel of one bundle, so several are merged by
        what their variants assume."""

        def ordered(source: Shipped) -> Iterator[tuple[Shipped, Variant]]:
            variants = sorted(
                self.candidates(source, call, arch, any_hints), key=lambda v: v.priority
            )
            return ((source, v) for v in variants if not match.objections_to(self.names, v, call))

        def weakness(pair: tuple[Shipped, Variant]) -> tuple[int, ...]:
            params, short = pair[1].params, match.shortfalls(self.names, pair[1], call)
            return len([*short]), -fixed_values(params), -strength(params)

        if len(self.shipped) == 1:
            return ordered(self.shipped[0])
        return heapq.merge(*map(ordered, self.shipped), key=weakness)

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

    def accepts_classes(self, source: Shipped, call: Call) -> bool:
        return self.changed_class(source, call) is None

    def candidates(
        self, source: Shipped, call: Call, arch: str, any_hints: bool = False
    ) -> list[Variant]:
        """Those with the right hints, in the one shard that can have the call's constants."""
        given = [call.args[index] for index in source.entry.selectors]
        selectors = [arg.constant if isinstance(arg, ValueFacts) else None for arg in given]
        if None in selectors or not self.accepts_classes(source, call):
            return []
        wanted = hints_for(arch, self.hints)
        shard = source.bundle.candidates(source.entry, arch, selectors)
        if not self.hints.keys() <= HINT_VALUES.keys():  # a newer cuda-tile's, of unknown effect
            return []
        if any_hints:  # where the bundle allows it
            return shard if source.entry.any_hints else []
        return [variant for variant in shard if self.asked_of(variant.hints) == wanted]
