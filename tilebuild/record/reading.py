"""Reads a launch in a watched process into the row that would stand for it."""

from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

from tilebuild.bundle.constants import name_of
from tilebuild.bundle.facts import Call
from tilebuild.bundle.identity import KernelId
from tilebuild.cutile import kernels as cutile
from tilebuild.errors import Error
from tilebuild.pretend.cards import real_card
from tilebuild.record import importable, overlaps
from tilebuild.record.events import Launched, NotRecorded, RanOn
from tilebuild.runtime import _native, driver
from tilebuild.runtime.arguments.reading import decode
from tilebuild.runtime.live import naming
from tilebuild.runtime.live.identity import identity_of
from tilebuild.spec.observed import observe
from tilebuild.watching.events import Log


class Reader:
    def __init__(self, log: Log, is_real: bool) -> None:
        """`is_real` is false on the pretend GPU."""
        self._log, self._is_real = log, is_real
        self._names = WeakKeyDictionary[Any, tuple[naming.Name, dict[str, Any]]]()

    def read(
        self,
        stream: Any,
        kernel: Any,
        args: tuple[Any, ...],
        adjust: Callable[[Call], Call] | None = None,
    ) -> tuple[Launched, Call] | None:
        """None, and a note, for a call that cannot be recorded. The command goes on.

        `adjust` is for arrays that only stand in for the real ones, and have no addresses.
        """
        (name, _, factory, problem), declared = self._name_of(kernel)
        parameters = cutile.parameters_of(kernel)
        names = tuple(parameters)
        try:
            reads_strides = identity_of(kernel)[0].reads_strides
            table = _native.Table(name, names, (b"",) * len(names), reads_strides)
            reading, _ = _native.read(table, stream, args)
            call = decode(reading, name, names, kernel)
            call = adjust(call) if adjust else call
            for cls in map(name_of, call.classes):
                if "<" in cls or importable.why_not_importable(cls.partition(":")[0]):
                    problem = f"a build cannot import its argument's class {cls}"
        except (TypeError, ValueError, OverflowError, Error) as error:
            problem = str(error)
        if problem:
            self._log(NotRecorded(name, problem))
            return None

        hints = {k: v for k, v in cutile.hints_of(kernel).items() if declared.get(k, ...) != v}
        observed = observe(call, parameters, hints, factory)
        arch = driver.device(call.device).arch
        if self._is_real and (card := real_card(call.device)).multiprocessors:
            self._log(RanOn(card.key))
        extents = {n for facts in call.args for n in getattr(facts, "actual_shape", ())}
        sizes = tuple(p for p, n in zip(names, call.numbers(), strict=True) if n in extents)
        pairs = () if adjust else overlaps.pairs_in(call, names, memoryview(reading[1]).cast("q"))
        file = importable.source_file(name.module)
        return Launched(name, arch, observed, file, sizes, overlaps=pairs), call

    def _name_of(self, kernel: Any) -> tuple[naming.Name, dict[str, Any]]:
        """Returns the kernel's name, and the hints of the kernel that a build gets by that name."""
        function = cutile.function_of(kernel)
        if function not in self._names:
            found = naming.name_of_kernel(kernel)
            problem = found.problem or importable.why_not_importable(found.name.module)
            if not problem and found.factory is not None and not naming.remakes(found, kernel):
                problem = "calling its factory again does not give this kernel"
            declared = cutile.hints_of(found.declared) if found.declared else {}
            for requirement in (
                () if problem else importable.requirements(importable.known_as(found.name.module))
            ):
                self._log(requirement)
            name = KernelId.of(importable.known_as(found.name.module), found.name.name)
            self._names[function] = naming.Name(name, None, found.factory, problem or ""), declared
        return self._names[function]
