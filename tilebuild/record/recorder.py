"""Runs inside a recorded process: logs each launch under the JIT as a RecordedCall."""

from collections.abc import Callable
from functools import cache
from typing import Any
from weakref import WeakKeyDictionary

from tilebuild.bundle.constants import name_of
from tilebuild.cutile import jit
from tilebuild.cutile import kernels as cutile
from tilebuild.errors import Error
from tilebuild.record import importable
from tilebuild.record.events import Event, Launched, NotRecorded, RecordedCall
from tilebuild.runtime import _native, driver, facts
from tilebuild.runtime.explain.describe import spec_of
from tilebuild.runtime.live import naming
from tilebuild.runtime.live.search import hinted

_why_not_importable = cache(importable.why_not_importable)


class Recorder:
    def __init__(self, log: Callable[[Event], None], all_candidates: bool) -> None:
        self._log, self._all_candidates = log, all_candidates
        self._names: WeakKeyDictionary[Any, tuple[naming.Name, dict[str, Any]]] = (
            WeakKeyDictionary()
        )

    def install(self) -> None:
        jit_launch, jit_search = jit.jit_launch(), jit.jit_search()

        def launch(stream: Any, grid: Any, kernel: Any, args: Any, /, **options: Any) -> None:
            jit_launch(stream, grid, kernel, args, **options)
            self._note(stream, kernel, args)

        # A search does not go through ct.launch, so its losers are not noted.
        def exhaustive_search(
            search_space: Any,
            stream: Any,
            grid_fn: Any,
            kernel: Any,
            args_fn: Any,
            hints_fn: Any = None,
            **options: Any,
        ) -> Any:
            result = jit_search(search_space, stream, grid_fn, kernel, args_fn, hints_fn, **options)
            for kept in result.successes if self._all_candidates else [result.best]:
                self._note(stream, hinted(kernel, kept.config, hints_fn), args_fn(kept.config))
            return result

        jit.replace_entry_points(launch, exhaustive_search)
        jit.on_each_new_kernel(naming.note_origin)
        jit.wrap_jit_launch(launch)  # for live kernels that go through tilebuild.launch

    def _note(self, stream: Any, kernel: Any, args: tuple[Any, ...]) -> None:
        (name, _, factory, problem), declared = self._name_of(kernel)
        parameters = cutile.parameters_of(kernel)
        names = tuple(parameters)
        try:
            reading, _ = _native.read(_native.Table(name, names, (b"",) * len(names)), stream, args)
            call = facts.decode(reading, name, names)
        except (TypeError, ValueError, OverflowError, Error) as error:
            return self._log(
                NotRecorded(name, str(error))
            )  # the JIT took it, so the command goes on
        for cls in map(name_of, call.classes):
            if "<" in cls or _why_not_importable(cls.partition(":")[0]):
                problem = f"a build cannot import its argument's class {cls}"
        if problem:
            return self._log(NotRecorded(name, problem))

        specs = (
            spec_of(*pair, seen=True) for pair in zip(call.args, parameters.values(), strict=True)
        )
        hints = {k: v for k, v in cutile.hints_of(kernel).items() if declared.get(k, ...) != v}
        recorded = RecordedCall(
            params=tuple(sorted(zip(names, specs, strict=True))),
            hints=tuple(sorted(hints.items())),
            factory=None if factory is None else tuple(sorted(factory.items())),
        )
        arch = driver.device(call.device).arch
        self._log(Launched(name, arch, recorded, importable.source_file(name.module)))

    def _name_of(self, kernel: Any) -> tuple[naming.Name, dict[str, Any]]:
        """With the hints of the kernel that a build gets by that name."""
        function = cutile.function_of(kernel)
        if function not in self._names:
            found = naming.name_of_kernel(kernel)
            problem = found.problem or _why_not_importable(found.name.module)
            if not problem and found.factory is not None and not naming.remakes(found, kernel):
                problem = "calling its factory again does not give this kernel"
            declared = cutile.hints_of(found.declared) if found.declared else {}
            self._names[function] = found._replace(declared=None, problem=problem or ""), declared
        return self._names[function]
