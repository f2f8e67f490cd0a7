"""The slow path of a launch: choose the best valid variant for a key, and load it."""

import struct
import sys
import time
import warnings
from collections.abc import Callable, Hashable, Iterable, Mapping
from enum import Enum
from typing import Any

from tilebuild.bundle import checks
from tilebuild.bundle.facts import Call
from tilebuild.bundle.hints import HintValue
from tilebuild.bundle.identity import KernelId
from tilebuild.bundle.model import Annotation, Variant
from tilebuild.bundle.reader import Bundle
from tilebuild.cutile import versions
from tilebuild.errors import JitRefuses, NoVariantError
from tilebuild.runtime import _native, counts, driver, observer, programs
from tilebuild.runtime.arguments.reading import Reading, decode
from tilebuild.runtime.choice import Chooser, Shipped
from tilebuild.runtime.log import DEBUG, INFO, is_logged, log, misses_folder
from tilebuild.runtime.remembering import remember

# A CUfunction, or 0 for the JIT; whether it is slow; whether each launch must call `slow` or `jit`;
# the GPU's grid limits; and programs.recipe.
Choice = tuple[int, bool, bool, tuple[int, ...], bytes, bytes, bytes]
# The table and its dispatcher; the guards of the kernel and of its arguments' classes, which each
# launch checks; and the guards that are checked before each new choice.
Binding = tuple[_native.Table, "Dispatcher", list[Any], list[Any], list[Any]]

_warned: set[tuple[str, str]] = set()


class Route(Enum):
    """What becomes of a slow launch. Each value is how the C extension is told so."""

    STAYS = False  # C launches the slow variant
    WENT = None  # the JIT has made this launch
    MOVED = True  # the same, and C sends the next ones to the table's twin without asking


class Dispatcher(Chooser):
    """A Chooser with the table in which the C extension remembers its choices."""

    def __init__(
        self,
        name: KernelId,
        parameters: Mapping[str, Annotation],
        shipped: Iterable[Shipped],
        hints: Mapping[str, HintValue],
        reads_strides: bool = False,
    ) -> None:
        super().__init__(name, parameters, shipped, hints)
        reads_strides |= any(entry.reads_strides for _, entry in self.shipped)
        watched = _watched(self.shipped, len(parameters))
        words = counts.words_for(name)
        self.table = _native.Table(name.name, self.names, watched, reads_strides, words)
        self._lines: dict[Hashable, Callable[[], None]] = {}  # each counts a call in the miss file

    def binding(self, guards: list[Any], later_guards: list[Any]) -> Binding:
        if not _native.holds(self._class_guards):
            self.forget()
        return self.table, self, guards, self._class_guards, later_guards

    def forget(self) -> None:
        """A class of its arguments has changed."""
        self.table.clear()
        self._classes.clear()
        self._class_guards.clear()

    def resolve(self, reading: Reading, kernel: Any) -> Choice:
        start, call = time.perf_counter(), self.decode(reading, kernel)
        arch, grid_limit = driver.device(call.device)
        try:
            taken = self.take(call, arch)
        except JitRefuses:
            raise
        except (NoVariantError, OverflowError):
            counts.count(self.name, "misses")
            self.counter_for(call, arch)()
            if observer.current:
                observer.current.left(self.miss_key(call, arch))
            raise
        if taken is None:
            return 0, False, is_heard(), grid_limit, *programs.recipe(None, call, self.parameters)
        source, variant, is_slow = taken
        handle = driver.load_function(source.bundle, variant)
        if observer.current:
            observer.current.stalled(self.name, time.perf_counter() - start)
        asks = is_slow and self.follows_slow_calls()
        return handle, is_slow, asks, grid_limit, *programs.recipe(variant, call, self.parameters)

    def follows_slow_calls(self) -> bool:
        return bool(misses_folder())

    def slow(
        self, stream: int, grid: Any, kernel: Any, args: Any, dependent: bool, key: int
    ) -> Any:
        """The C extension calls this before a slow launch, and gets the value of a Route.

        `key` is equal for the calls with the same facts and constants.
        """
        if misses_folder():
            if not (count := self._lines.get(key)):
                call = self.read(stream, kernel, args)
                self.note_new(call, arch := driver.device(call.device).arch, "slow")
                count = remember(self._lines, key, self.counter_for(call, arch))
            count()
        return Route.STAYS.value

    def counter_for(self, call: Call, arch: str) -> Callable[[], None]:
        if not misses_folder():
            return lambda: None
        from tilebuild.runtime.explain import miss_file

        return miss_file.counter_for(self, call, arch)

    def take(self, call: Call, arch: str) -> tuple[Shipped, Variant, bool] | None:
        """Chooses, tells whoever listens, and says whether the choice is slow. A miss raises, or
        gives None if the JIT steps in."""
        best = self.best(call, arch)
        call = call._replace(consulted={})  # what the messages consult has no part in the choice
        if best is None:
            self.miss(call, arch)
            return None
        source, variant = best
        slow = self.why_slow(call, arch, source, variant)
        log(DEBUG, lambda: self._choice_text(source, variant, arch))
        if observer.current:
            where = source.bundle.package, source.entry.name, arch
            observer.current.chose(
                observer.Chosen(*where, type(self) is Dispatcher, variant.symbol, slow)
            )
        if slow:
            log(INFO, lambda: slow)
            self.note_new(call, arch, "slow")
            warn_once(self.name, "slow", slow)
        return source, variant, bool(slow)

    def read(self, stream: Any, kernel: Any, args: tuple[Any, ...]) -> Call:
        return self.decode(_native.read(self.table, stream, args)[0], kernel)

    def decode(self, reading: Reading, kernel: Any) -> Call:
        return decode(reading, self.name.name, self.names, kernel)

    def miss(self, call: Call, arch: str) -> None:
        from tilebuild.runtime.explain import misses

        raise self.report(misses.miss(self, call, arch), call, arch)

    def report(self, error: Exception, call: Call | None, arch: str) -> Exception:
        if call is None or self.note_new(call, arch, "miss"):
            log(INFO, lambda: f"a miss: {error}")
        if observer.current:
            key = self.miss_key(call, arch) if call else str(error)
            observer.current.missed(observer.Missed(self.name, arch, key, str(error)))
        return error

    def miss_key(self, call: Call, arch: str) -> Hashable:
        from tilebuild.runtime.explain.needed import needed_by

        return needed_by(self, call, arch).family

    def note_new(self, call: Call, arch: str, what: str) -> bool:
        """Whether no call with its need has missed or been slow before. It then goes to the miss
        file. That takes the front end to tell, so it is False if nobody would hear of it."""
        if not is_heard():
            return False
        from tilebuild.runtime.explain import miss_file

        return miss_file.note(self, call, arch, what)

    def _choice_text(self, source: Shipped, variant: Variant, arch: str) -> str:
        from tilebuild.spec.writer import variant_text

        return (
            f"{source.entry.name} on {arch} takes the {variant.kind} variant "
            f"{variant_text(self.names, variant)} ({variant.layout}). {code_note(source.bundle)}."
        )

    def why_slow(self, call: Call, arch: str, source: Shipped, chosen: Variant) -> str | None:
        if not self.has_hints(chosen, arch):
            from tilebuild.runtime.explain import slowness

            return slowness.other_hints(self, chosen, arch)
        shortfall = next(checks.shortfalls(chosen, call), None)
        rivals = (v for v in self.candidates(source, call, arch) if v.layout != chosen.layout)
        faster = [variant for variant in rivals if variant.priority < chosen.priority]
        if shortfall is None and not (faster and _is_slow(chosen.layout)):
            return None
        from tilebuild.runtime.explain import slowness

        return slowness.why_slow(self, call, chosen, faster, shortfall)


def is_heard() -> bool:
    """Whether misses are noted anywhere."""
    return bool(observer.current or misses_folder() or is_logged(INFO))


def _is_slow(layout: str) -> bool:
    from tilebuild.spec.rungs import rung_named  # late, so that most launches never import it

    return rung_named(layout).slow


def _watched(shipped: Iterable[Shipped], count: int) -> tuple[bytes, ...]:
    """For each parameter, the sorted numbers that a variant of any of these kernels fixes."""
    merged = (sorted({n for _, entry in shipped for n in entry.watched[i]}) for i in range(count))
    return tuple(struct.pack(f"{len(numbers)}Q", *numbers) for numbers in merged)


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
