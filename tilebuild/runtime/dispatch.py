"""The slow path of a launch: choose the best valid variant for a key, and load it."""

import struct
import sys
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from tilebuild.bundle.hints import HintValue
from tilebuild.bundle.identity import KernelId
from tilebuild.bundle.model import Annotation, Variant
from tilebuild.bundle.reader import Bundle
from tilebuild.cutile import versions
from tilebuild.runtime import _native, driver, facts, match
from tilebuild.runtime.choice import Chooser, Shipped
from tilebuild.runtime.facts import Call, Reading
from tilebuild.runtime.log import DEBUG, INFO, log

# A CUfunction, the GPU's grid limits, and what match.recipe gives.
Choice = tuple[int, tuple[int, ...], bytes, bytes]
# The table and its dispatcher; the guards of the kernel and of its arguments' classes, which each
# launch checks; and the guards that are checked before each new choice.
Binding = tuple[_native.Table, "Dispatcher", list[Any], list[Any], list[Any]]

_TO_THE_JIT: Choice = 0, (0, 0, 0), b"", b""


class Chosen(NamedTuple):
    package: str
    kernel: KernelId
    arch: str
    symbol: str
    slow: str | None  # why, if it is


class Missed(NamedTuple):
    kernel: str
    arch: str
    why: str


# `tilebuild coverage` listens here.
listener: Callable[[Chosen | Missed], None] | None = None

_warned: set[tuple[str, str]] = set()


class Dispatcher(Chooser):
    """A Chooser with the table in which the C extension remembers its choices."""

    def __init__(
        self,
        name: KernelId,
        parameters: Mapping[str, Annotation],
        shipped: Iterable[Shipped],
        hints: Mapping[str, HintValue],
    ) -> None:
        super().__init__(name, parameters, shipped, hints)
        watched = _packed("Q", [entry.watched for _, entry in self.shipped], len(parameters))
        edges = _packed("q", [entry.edges for _, entry in self.shipped], len(parameters))
        self.compared = sorted({pair for _, entry in self.shipped for pair in entry.compared})
        compared = b"".join(struct.pack("2q", *pair) for pair in self.compared)
        self.table = _native.Table(name.name, self.names, watched, edges, compared)

    def binding(self, guards: list[Any], later_guards: list[Any]) -> Binding:
        if not _native.holds(self._class_guards):
            self.table.clear()
            self._class_marks.clear()
            self._class_guards.clear()
        return self.table, self, guards, self._class_guards, later_guards

    def resolve(self, reading: Reading, kernel: Any) -> Choice:
        call = self.decode(reading, kernel)
        arch, grid_limit = driver.device(call.device)
        taken = self.take(call, arch)
        if taken is None:
            return _TO_THE_JIT
        source, variant = taken
        handle = driver.load_function(source.bundle, variant)
        return handle, grid_limit, *match.recipe(variant.params, call)

    def take(self, call: Call, arch: str) -> tuple[Shipped, Variant] | None:
        """Chooses, and tells whoever listens. A miss raises, or gives None if the JIT steps in."""
        best = self.best(call, arch)
        if best is None:
            self.miss(call, arch)
            return None
        source, variant = best
        slow = self.why_slow(call, arch, source, variant)
        log(DEBUG, lambda: self._choice_text(source, variant, arch))
        if listener:
            listener(Chosen(source.bundle.package, source.entry.name, arch, variant.symbol, slow))
        if slow:
            log(INFO, lambda: slow)
            warn_once(self.name, "slow", slow)
        return best

    def read(self, stream: Any, kernel: Any, args: tuple[Any, ...]) -> Call:
        return self.decode(_native.read(self.table, stream, args)[0], kernel)

    def decode(self, reading: Reading, kernel: Any) -> Call:
        return facts.decode(reading, self.name.name, self.names, kernel)

    def miss(self, call: Call, arch: str) -> None:
        from tilebuild.runtime.explain import misses

        raise self.report(misses.miss(self, call, arch), arch)

    def report(self, error: Exception, arch: str) -> Exception:
        log(INFO, lambda: f"a miss: {error}")
        if listener:
            listener(Missed(self.name, arch, str(error)))
        return error

    def _choice_text(self, source: Shipped, variant: Variant, arch: str) -> str:
        from tilebuild.spec.writer import variant_text

        return (
            f"{source.entry.name} on {arch} takes {variant_text(self.names, variant)} "
            f"({variant.layout}). {code_note(source.bundle)}."
        )

    def why_slow(self, call: Call, arch: str, source: Shipped, chosen: Variant) -> str | None:
        if not self.has_hints(chosen, arch):
            from tilebuild.runtime.explain import slowness

            return slowness.other_hints(self, chosen, arch)
        shortfall = next(match.shortfalls(self.names, chosen, call), None)
        rivals = (v for v in self.candidates(source, call, arch) if v.layout != chosen.layout)
        faster = [variant for variant in rivals if variant.priority < chosen.priority]
        if shortfall is None and not (faster and _is_slow(chosen.layout)):
            return None
        from tilebuild.runtime.explain import slowness

        return slowness.why_slow(self, call, chosen, faster, shortfall)


def _is_slow(layout: str) -> bool:
    from tilebuild.spec.rungs import rung_named  # a launch on the best layout is spared the import

    return rung_named(layout).slow


def _packed(code: str, tables: list[Sequence[Sequence[int]]], count: int) -> tuple[bytes, ...]:
    """For each parameter, the sorted numbers that any of the tables has for it."""
    merged = (sorted({n for table in tables if table for n in table[i]}) for i in range(count))
    return tuple(struct.pack(f"{len(numbers)}{code}", *numbers) for numbers in merged)


def code_note(bundle: Bundle) -> str:
    built, here = bundle.manifest.toolchain["cuda-tile"], versions.imported()
    note = f"{bundle.package} runs the code that cuda-tile {built} made"
    return note if here in (None, built) else f"{note}, not that of the installed {here}"


def warn_once(kernel: str, about: str, message: str) -> None:
    if (kernel, about) not in _warned:
        _warned.add((kernel, about))
        warnings.warn(f"tilebuild: {message}", RuntimeWarning, stacklevel=_user_level())


def _user_level() -> int:
    level, frame = 1, sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("tilebuild."):
        level, frame = level + 1, frame.f_back
    return level
