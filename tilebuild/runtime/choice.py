"""Chooses, among the variants that were shipped for a kernel, the best valid one for a call."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from tilebuild.bundle import checks
from tilebuild.bundle.constants import name_of
from tilebuild.bundle.facts import Call, ValueFacts
from tilebuild.bundle.hints import HINT_VALUES, HintValue, hints_for
from tilebuild.bundle.identity import KernelId
from tilebuild.bundle.model import Annotation, Hints, KernelEntry, Kind, ManifestKernel, Variant
from tilebuild.bundle.reader import Bundle
from tilebuild.runtime import driver

if TYPE_CHECKING:
    from tilebuild.cutile.recognizing.fingerprint import Fingerprint


class Shipped(NamedTuple):
    """A kernel in one bundle."""

    bundle: Bundle
    entry: KernelEntry

    @property
    def listing(self) -> ManifestKernel:
        return self.bundle.kernels[self.entry.name]


class Chooser:
    """Considers the variants of `shipped` that have the given hints."""

    open_digest: str | None = None  # of a live kernel that a factory made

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
        self._classes: dict[type, Fingerprint] = {}
        self._class_guards: list[Any] = []

    @property
    def bundles(self) -> list[Bundle]:
        """Those that might have had the kernel."""
        return [source.bundle for source in self.shipped]

    @cached_property
    def generalizes(self) -> bool:
        variants = (
            v for b, entry in self.shipped for a in entry.shards for v in b.variants(entry, a)
        )
        return any(variant.kind not in (Kind.LISTED, Kind.EXACT) for variant in variants)

    def best(self, call: Call, arch: str) -> tuple[Shipped, Variant] | None:
        return self.choose(call, arch) or self.choose(call, arch, any_hints=True)

    def choose(
        self, call: Call, arch: str, any_hints: bool = False
    ) -> tuple[Shipped, Variant] | None:
        return next(self.valid(call, arch, any_hints), None)

    def valid(
        self, call: Call, arch: str, any_hints: bool = False
    ) -> Iterator[tuple[Shipped, Variant]]:
        """The best first. A priority orders only the variants of one kernel in one bundle."""

        def ordered(source: Shipped) -> Iterator[tuple[Shipped, Variant]]:
            variants = sorted(
                self.candidates(source, call, arch, any_hints), key=lambda v: v.priority
            )
            valid = (v for v in variants if checks.is_valid(v, call) and self.suits_card(v, call))
            return ((source, variant) for variant in valid)

        if len(self.shipped) == 1:
            return ordered(self.shipped[0])
        from heapq import merge  # late, since a first launch seldom needs these

        from tilebuild.bundle.preference import preference

        def across_bundles(pair: tuple[Shipped, Variant]) -> tuple[int, ...]:
            variant, cost = pair[1], len([*checks.shortfalls(pair[1], call)])
            return preference(cost, variant.params, variant.jit_padding, variant.lifting, 0)

        return merge(*map(ordered, self.shipped), key=across_bundles)

    def has_hints(self, variant: Variant, arch: str) -> bool:
        return self.asked_of(variant.hints) == hints_for(arch, self.hints)

    def asked_of(self, hints: Hints) -> Hints:
        return tuple(pair for pair in hints if pair[0] in self.hints)

    def settable_hints(self) -> set[str]:
        """The names of the hints that the kernel's decorator or tile.toml may have set."""
        return {name for _, entry in self.shipped[:1] for name in entry.hint_names}

    def changed_class(self, source: Shipped, call: Call) -> str | None:
        """An enum or dataclass among the arguments that is not what it was at build time."""
        for cls in call.classes:
            name = name_of(cls)
            is_own = name in source.entry.classes and not name.startswith("cuda.tile:")
            if is_own and not self.same_class(
                source.entry.classes[name], self.class_of(cls).digest
            ):
                return name
        return None

    def class_of(self, cls: type) -> "Fingerprint":
        if (found := self._classes.get(cls)) is None:
            from tilebuild.cutile.recognizing.fingerprint import of_class

            found = self._classes[cls] = of_class(cls)
            self._class_guards += found.guards
        return found

    def suits_card(self, variant: Variant, call: Call) -> bool:
        return all(driver.figure(call.device, name) == value for name, value in variant.card)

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
        # Only some kernels may run with other hints than the call's.
        if any_hints:
            return shard if source.entry.any_hints else []
        return [variant for variant in shard if self.asked_of(variant.hints) == wanted]
