"""Matches `@ct.kernel` objects to bundles, and hands their misses to the JIT where that may be."""

import os
import sys
from collections.abc import Iterator, Mapping
from functools import cache
from types import FunctionType
from typing import Any

from tilebuild.bundle.constants import constant_of
from tilebuild.bundle.hints import HintValue
from tilebuild.bundle.reader import Bundle
from tilebuild.cutile import fingerprint, jit
from tilebuild.cutile import kernels as cutile
from tilebuild.errors import NoVariantError
from tilebuild.runtime import _native, packages
from tilebuild.runtime.choice import Shipped
from tilebuild.runtime.dispatch import Binding, Choice, Dispatcher, warn_once
from tilebuild.runtime.facts import Call
from tilebuild.runtime.kinds import remember

_TO_THE_JIT: Choice = 0, (0, 0, 0), b"", b""

# Kernel objects that the compiler could not tell apart share a dispatcher, and so its table.
_dispatchers: dict[tuple[Any, ...], "LiveDispatcher"] = {}
# With each, its function, which keeps alive the objects whose ids are in the key.
_marks: dict[tuple[Any, ...], tuple[fingerprint.Fingerprint, FunctionType]] = {}


def bind(kernel: Any) -> Binding:
    function, hints = cutile.function_of(kernel), cutile.hints_of(kernel)
    mark, guards = _mark_of(kernel, function)
    registered = packages.registered
    key = mark.digest or function, function.__module__, tuple(hints.values()), registered
    dispatcher = _dispatchers.get(key)
    if dispatcher is None:
        dispatcher = remember(_dispatchers, key, LiveDispatcher(kernel, mark, hints))
    return dispatcher.binding([(vars(packages), "registered", registered), *guards])


def _mark_of(kernel: Any, function: FunctionType) -> tuple[fingerprint.Fingerprint, list[Any]]:
    """A fingerprint and its guards. A factory's functions share one if they close over equals."""
    try:
        cells = [(cell, "cell_contents", cell.cell_contents) for cell in function.__closure__ or ()]
    except ValueError:  # an empty cell
        mark = fingerprint.of_kernel(kernel)
        return mark, [*mark.guards]
    held = *(guard[2] for guard in cells), *(function.__defaults__ or ()), *vars(function).values()
    key = (
        *map(id, (function.__code__, function.__globals__, function.__kwdefaults__)),
        *cutile.parameters_of(kernel).values(),
        *(constant_of(value) or id(value) for value in held),
    )
    known = _marks.get(key)
    if known is None or not _native.holds([*known[0].guards]):
        known = remember(_marks, key, (fingerprint.of_kernel(kernel), function))
    return known[0], [*known[0].guards, *(cells if known[1] is not function else ())]


def no_jit() -> str | None:
    """Why a miss cannot go to the JIT; None if it can."""
    if os.environ.get("TILEBUILD_STRICT", "").strip().lower() not in (
        "",
        "0",
        "false",
        "no",
        "off",
    ):
        return "TILEBUILD_STRICT forbids the JIT."
    return None if _has_compiler() else "The JIT cannot step in: tileiras is not installed."


class LiveDispatcher(Dispatcher):
    def __init__(
        self, kernel: Any, mark: fingerprint.Fingerprint, hints: Mapping[str, HintValue]
    ) -> None:
        self._mark = mark
        self._bundles = list(dict.fromkeys(_bundles_for(cutile.function_of(kernel).__module__)))
        sources = [
            Shipped(bundle, bundle.entry(name))
            for bundle in self._bundles
            for name in (bundle.by_fingerprint.get(mark.digest, ()) if mark.digest else ())
        ]
        self._problem = ""
        if sources:
            name = sources[0].entry.name
        else:
            from tilebuild.runtime.live.naming import name_of_kernel

            found = name_of_kernel(kernel)
            name, self._problem = found.kernel, found.problem
            base = cutile.hints_of(found.declared) if found.declared else dict.fromkeys(hints, 0)
            self._overridden = [key for key in hints if hints[key] != base[key]]
        super().__init__(name, cutile.parameters_of(kernel), sources, hints)

    def same_class(self, built: str | None, now: str | None) -> bool:
        return built is not None and built == now

    def miss(self, call: Call, arch: str) -> Choice:
        if packages.bundles_are_off():
            return _TO_THE_JIT
        from tilebuild.runtime.explain import misses

        error = misses.malformed_call(self, call)
        if error:
            raise error
        error = misses.miss(self, call, arch) if self.shipped else self._unmatched(call, arch)
        self.report(error, arch)
        if reason := no_jit():
            raise type(error)(f"{reason} {error}")
        warn_once(self.name, "jit", f"using the JIT. {error}")
        return _TO_THE_JIT

    def jit(
        self,
        stream: int,
        grid: tuple[int, ...],
        kernel: Any,
        args: tuple[Any, ...],
        dependent: bool,
    ) -> None:
        """The C extension calls this for the keys whose choice was the JIT."""
        launch = jit.jit_launch()
        if no_jit() and not packages.bundles_are_off():  # forbidden since then, so choose again
            self.table.clear()
            launch = _native.launch
        launch(stream, grid, kernel, args, programmatic_dependent_launch=dependent)

    def _unmatched(self, call: Call, arch: str) -> NoVariantError:
        from tilebuild.runtime.explain import suggestions

        if self._mark.digest is None:
            return NoVariantError(
                f"{self.name} cannot be matched to a prebuilt kernel: {self._mark.why_none}. "
                "Let it read a plain value instead, or launch it from tilebuild.load."
            )
        for bundle in self._bundles:
            if self.name in bundle.kernels:
                return NoVariantError(
                    f"{self.name} has changed since {bundle.package} was built: its source, a "
                    "helper, or a global that it reads is different. Rebuild "
                    f"{bundle.package}, or install the library version that it was built from."
                )
        text = [f"{self.name} is not prebuilt."]
        text += [packages.no_bundle(p) for p in packages.registered if not packages.place_of(p)]
        if self._problem:
            text.append(f"A build cannot find {self.name.name}: {self._problem}.")
        else:
            text += suggestions.for_new_kernel(self, call, arch, self._bundles, self._overridden)
        return NoVariantError("\n".join(text))


def _bundles_for(module: str | None) -> Iterator[Bundle]:
    """Those of the packages around the kernel's module, and of those loaded or activated."""
    if packages.bundles_are_off():
        return
    parts = (module or "").split(".")
    around = (".".join(parts[:end]) for end in range(len(parts), 0, -1))
    own = [name for name in around if getattr(sys.modules.get(name), "__path__", None)]
    yield from filter(None, map(packages.find, (*own, *packages.registered)))


@cache
def _has_compiler() -> bool:
    return jit.jit_compiler() is not None
