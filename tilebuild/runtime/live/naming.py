"""Finds the name under which tile.toml can list a live kernel."""

import inspect
import sys
from types import CodeType, FunctionType
from typing import Any, NamedTuple

from tilebuild.bundle.constants import Constant, constant_of, field_names, import_name, name_of
from tilebuild.bundle.identity import KernelId
from tilebuild.bundle.model import Group, Value, value_of
from tilebuild.cutile import kernels as cutile
from tilebuild.cutile.recognizing import fingerprint
from tilebuild.spec.writer import factory_kernel

# Where `tilebuild record` leaves what note_origin finds.
_IMPORTING = "_tilebuild_importing"
_ARGUMENTS = "_tilebuild_factory_arguments"


class Name(NamedTuple):
    name: KernelId  # of the kernel, or of its factory
    declared: Any = None  # the kernel that the name gives, whose hints tile.toml overrides
    factory: dict[str, Value] | None = None
    problem: str = ""  # why a build could not find it

    @property
    def kernel(self) -> KernelId:
        return self.name if self.factory is None else factory_kernel(self.name, self.factory)


def name_of_kernel(kernel: Any) -> Name:
    function = cutile.function_of(kernel)
    home = function.__globals__.get("__name__", "")
    plain = KernelId.of(home, function.__code__.co_qualname)
    if home == "__main__":
        spec = function.__globals__.get("__spec__")
        if spec is None:
            return Name(plain, problem="it is defined in a script; move it to a module")
        home, plain = spec.name, KernelId.of(spec.name, plain.name)

    # A kernel that was made from a function is often kept elsewhere than the function.
    root = home.partition(".")[0]
    others = [(n, m) for n, m in list(sys.modules.items()) if n.partition(".")[0] == root]
    spaces = [(home, function.__globals__), *((n, getattr(m, "__dict__", {})) for n, m in others)]
    for module, space in spaces:
        for key in sorted(space, key=lambda key: key != function.__name__):
            found = cutile.kernel_in(space[key])
            if found is None or cutile.function_of(found) is not function:
                continue
            # A build sees only what the import makes, and not a global that is set later.
            if id(space) in vars(found).get(_IMPORTING, [id(space)]):
                return Name(KernelId.of(module, key), found)
    if "<locals>" not in plain:
        return Name(plain)
    return _factory_name(function, plain)


def note_origin(kernel: Any) -> None:
    """While a kernel is being made: keep which modules are being imported, and the arguments of
    the running call that defined its function."""
    function, importing = cutile.function_of(kernel), set()
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        if frame.f_code.co_name == "<module>":
            importing.add(id(frame.f_globals))
        elif _is_outermost(frame.f_code) and _defines(frame.f_code, function.__code__):
            names, _, _, values = inspect.getargvalues(frame)
            vars(function).setdefault(_ARGUMENTS, {n: values[n] for n in names if n in values})
    vars(kernel)[_IMPORTING] = importing


def _is_outermost(code: CodeType) -> bool:
    return "<" not in code.co_qualname


def _defines(outer: CodeType, inner: CodeType) -> bool:
    nested = (code for code in outer.co_consts if isinstance(code, CodeType))
    return any(code is inner or _defines(code, inner) for code in nested)


def _factory_name(function: FunctionType, plain: KernelId) -> Name:
    name = KernelId.of(plain.module, plain.name.partition(".<locals>")[0])
    factory = function.__globals__.get(name.name)
    if not callable(factory) or isinstance(factory, type):
        return Name(plain, problem="it is made inside a method; make it in a module's function")
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    known = vars(function).get(_ARGUMENTS) or {n: c.cell_contents for n, c in cells}
    arguments = {}
    for key, parameter in inspect.signature(factory).parameters.items():
        if key in known and (value := _argument(known[key])) is not None:
            arguments[key] = value
        elif key in known or parameter.default is parameter.empty:
            return Name(plain, problem=f"tile.toml cannot spell the argument {key} of {name}")
    return Name(name, factory=arguments)


def remakes(name: Name, kernel: Any) -> bool:
    """Whether a build that calls the factory gets this kernel. It may have changed its arguments
    before they were noted, or return several kernels."""
    try:
        arguments = {
            key: value_of(value, cutile.dtype) for key, value in (name.factory or {}).items()
        }
        made = import_name(name.name)(**arguments)
        made = cutile.kernel_in(made) or type(kernel)(made)
    except Exception:
        return False
    return fingerprint.of_kernel(made).digest == fingerprint.of_kernel(kernel).digest


def _argument(value: Any) -> Value | None:
    if isinstance(value, FunctionType) and "<" not in value.__qualname__:
        return Constant("function", name_of(value))
    if type(value) is tuple:
        group: Group[Any] = Group(tuple(map(_argument, value)))
    elif hasattr(type(value), "__dataclass_fields__"):
        fields = field_names(type(value))
        items = tuple(_argument(getattr(value, field)) for field in fields)
        group = Group(items, name_of(type(value)), fields)
    else:
        return constant_of(value)
    return None if None in group.items else group
