"""Finds the calls into the library on the stack of a launch.

A function may assign to its parameters, so a trace function notes them as each call begins.
"""

import inspect
import sys
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from types import CodeType, FrameType
from typing import Any

from tilebuild.bundle.constants import import_name
from tilebuild.bundle.identity import KernelId, is_test_module
from tilebuild.record import importable
from tilebuild.widening import describing
from tilebuild.widening.describing import CannotRemake, Leaves, described
from tilebuild.widening.seen import Invocation, SeenArgument

_TOOLS = {*sys.stdlib_module_names, "tilebuild", "cuda", "torch", "cupy", "numpy", "triton"}
_TOOLS |= {"_pytest", "pluggy", "sympy"}
_APPLY = "torch.autograd.function", "Function.apply"
_BACKWARD = "torch.autograd.function", "BackwardCFunction."
_RESUMED = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_Parameter = inspect.Parameter


class Entered:
    """A call as it began. It serves as the frame's trace function, so it lives as long."""

    def __init__(self, frame: FrameType) -> None:
        self.code, self.module = frame.f_code, str(frame.f_globals.get("__name__"))
        self.values, self.autocast, self.has_grad = dict(frame.f_locals), None, True
        self.is_function = (self.module, self.code.co_qualname) == _APPLY
        if self.is_function:
            self.module = self.values["cls"].__module__
        if (torch := sys.modules.get("torch")) and hasattr(torch, "is_grad_enabled"):
            self.has_grad = torch.is_grad_enabled()
            if torch.is_autocast_enabled("cuda"):
                self.autocast = str(torch.get_autocast_dtype("cuda")).removeprefix("torch.")

    def __call__(self, frame: FrameType, event: str, value: Any) -> "Entered":
        return self

    @property
    def receiver(self) -> Any:
        return self.values.get(self.code.co_varnames[0]) if self.code.co_argcount else None

    @cached_property
    def invocation(self) -> Invocation | str:
        """Or why it cannot be made again."""
        name = self.code.co_qualname
        name = f"{self.values['cls'].__qualname__}.apply" if self.is_function else name
        try:
            if "<" in name or importable.why_not_importable(self.module):
                raise CannotRemake("a script cannot import it")
            args = self._of_function() if self.is_function else self._of_call(name)
            operator = KernelId.of(importable.known_as(self.module), name)
            return Invocation(operator, tuple(args), self.autocast, self.has_grad)
        except (CannotRemake, ImportError, AttributeError, RuntimeError) as error:
            return f"{self.module}:{name} cannot be called again, since {error}"

    def _of_function(self) -> Iterator[SeenArgument]:
        cls, args = self.values["cls"], self.values["args"]
        parameters = [*inspect.signature(cls.forward).parameters.values()]
        takes_context = cls.setup_context is sys.modules["torch"].autograd.Function.setup_context
        named = [p for p in parameters[takes_context:] if p.kind is not p.VAR_POSITIONAL]
        for index, value in enumerate(args):
            own = named[index] if index < len(named) else _Parameter("x", _Parameter.VAR_POSITIONAL)
            yield _argument(own.name, "position", value, own.default)
        for own in named[len(args) :]:
            if own.default is not own.empty:
                value = self.values["kwargs"].get(own.name, own.default)
                yield _argument(own.name, "position", value, own.default)

    def _of_call(self, name: str) -> Iterator[SeenArgument]:
        found = import_name(f"{self.module}:{name}")
        owner = import_name(f"{self.module}:{name.rpartition('.')[0]}") if "." in name else None
        is_method = owner and not isinstance(vars(owner).get(self.code.co_name), staticmethod)
        defaults = dict[str, Any]()
        with suppress(TypeError, ValueError):
            defaults = {n: p.default for n, p in inspect.signature(found).parameters.items()}
        given = _given(self.code, self.values)
        if is_method and not isinstance(receiver := next(given)[2], type):
            yield _argument("self", "receiver", receiver, _Parameter.empty)
        for own, way, value in given:
            yield _argument(own, way, value, defaults.get(own, _Parameter.empty))


def _given(code: CodeType, values: dict[str, Any]) -> Iterator[tuple[str, str, Any]]:
    names, rest, keywords = inspect.getargs(code)
    more = values.get(rest or "", ())
    for index, name in enumerate(names[: code.co_argcount]):
        yield (
            name,
            "position" if more or index < code.co_posonlyargcount else "either",
            values[name],
        )
    yield from ((rest or "", "position", value) for value in more)
    yield from ((name, "keyword", values[name]) for name in names[code.co_argcount :])
    yield from ((name, "keyword", value) for name, value in values.get(keywords or "", {}).items())


def _argument(name: str, way: str, value: Any, default: Any) -> SeenArgument:
    leaves = Leaves()
    template = described(name, value, leaves)
    is_simple = type(value) is type(default) and type(value) in (int, float, str)
    return SeenArgument(
        name, way, template, (*leaves,), value is default or is_simple and value == default
    )


def start() -> None:
    noted: dict[CodeType, bool] = {}

    def on_call(frame: FrameType, event: str, value: Any) -> Entered | None:
        if (is_noted := noted.get(code := frame.f_code)) is None:
            module = str(frame.f_globals.get("__name__"))
            is_plain = code.co_flags & inspect.CO_OPTIMIZED and not code.co_flags & _RESUMED
            is_noted = bool(is_plain) and module.partition(".")[0] not in _TOOLS
            is_noted = noted[code] = is_noted or (module, code.co_qualname) == _APPLY
        if not is_noted:
            return None
        frame.f_trace_lines, entered = False, Entered(frame)
        if code.co_name == "__init__":
            _note_making(entered)
        return entered

    sys.settrace(on_call)
    threading.settrace(on_call)


def _note_making(entered: Entered) -> None:
    """Only for the class's own `__init__`, and not for those of its bases that this calls."""
    own, made = entered.receiver, describing.made
    is_own = getattr(type(own).__init__, "__code__", None) is entered.code
    if is_own and not hasattr(type(own), "__dataclass_fields__"):
        given = [*_given(entered.code, entered.values)][1:]
        pairs = [(None if way == "position" else name, value) for name, way, value in given]
        with suppress(TypeError):  # it takes no weak reference
            key = id(own)
            made[key] = weakref.ref(own, lambda _: made.pop(key, None)), pairs


def calls_into(is_library: Callable[[str], bool]) -> tuple[tuple[Invocation, ...], str, bool]:
    """Those that can be made again, the outermost first; why the nearest other one cannot; and
    whether this is a backward pass."""
    found, is_backward = list[Entered](), False
    frame: FrameType | None = sys._getframe()
    while frame and not is_backward:
        own = frame.f_trace
        if isinstance(own, Entered) and is_library(own.module) and not is_test_module(own.module):
            # A Function's own arguments say more than the module that holds its weights.
            is_covered = any(x.is_function for x in found) and describing.is_module(own.receiver)
            found += [own] * (not is_covered)
        is_backward = frame.f_globals.get("__name__") == _BACKWARD[0]
        is_backward &= frame.f_code.co_qualname.startswith(_BACKWARD[1])
        frame = frame.f_back
    outcomes = [entered.invocation for entered in found]
    chain = [x for x in outcomes[::-1] if isinstance(x, Invocation)]
    chain.sort(key=lambda x: not any(hasattr(leaf, "shape") for leaf in x.leaves))
    reasons = (x for x in outcomes if isinstance(x, str))
    return (*chain,), next(reasons, "no function of the library made the launch"), is_backward
