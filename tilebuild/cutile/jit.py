"""cuda-tile's compiler, and the events of cuda-tile that a recording follows."""

import sys
from collections.abc import Callable, Sequence
from typing import Any, cast

from tilebuild.bundle.model import Param
from tilebuild.errors import JitRefuses

EXPORTED = "the command passes it to export_kernel, which compiles outside the pack"

_is_stood_in = False


def jit_compiler() -> str | None:
    """The tileiras that the JIT would run, if there is one."""
    if _is_stood_in:
        return "a stand-in"
    from cuda.tile import _compile

    try:
        return str(_compile._find_compiler_bin().path)
    except FileNotFoundError:
        return None


def bytecode_versions() -> list[str]:
    from cuda.tile import _compile

    return [version.as_string() for version in _compile._SUPPORTED_VERSIONS]


def on_each_new_kernel(notify: Callable[[Any], None]) -> None:
    import cuda.tile as ct

    initialise = ct.kernel.__init__

    def initialise_and_notify(kernel: Any, function: Any = None, /, **hints: Any) -> None:
        initialise(kernel, function, **hints)
        notify(kernel)

    ct.kernel.__init__ = initialise_and_notify


def on_each_export(notify: Callable[[Any], None]) -> None:
    """`notify` gets each kernel that `export_kernel` compiles, but for `cutile_call`'s."""
    compilation = vars(sys.modules["cuda.tile.compilation"])
    export = compilation["export_kernel"]

    def notify_and_export(kernel: Any, *args: Any, **options: Any) -> Any:
        if not sys._getframe(1).f_globals.get("__name__", "").startswith("cuda.tile."):
            notify(kernel)
        return export(kernel, *args, **options)

    compilation["export_kernel"] = notify_and_export


def pretend_compiler(capability: Callable[[], tuple[int, int]]) -> None:
    """Says that there is a compiler, and answers what cuda-tile would ask the driver."""
    global _is_stood_in
    _is_stood_in = True
    for name in "cuda.tile._cext", "cuda.tile._compile", "cuda.tile._execution":
        if name in sys.modules:
            vars(sys.modules[name])["get_compute_capability"] = lambda *_: capability()


def pretend_reading(read: Callable[[Any, tuple[Any, ...]], Sequence[Param]]) -> None:
    """`KernelSignature.from_kernel_args` would ask the driver about each array."""
    from cuda.tile.compilation import _signature

    from tilebuild.cutile.signatures import signature_of

    def constraints(kernel: Any, args: tuple[Any, ...], convention: Any) -> Any:
        return signature_of("call", read(kernel, args)).parameters

    _signature.get_parameter_constraints_from_pyargs = constraints


def refusal(message: str, by: str) -> JitRefuses:
    """What the JIT raises for a call that `by` refuses: "front end", "compiler" or "timeout"."""
    import cuda.tile as ct

    theirs = {"compiler": ct.TileCompilerExecutionError, "timeout": ct.TileCompilerTimeoutError}
    like = theirs.get(by, ct.TileTypeError)
    space = {"__init__": ct.TileError.__init__, "__str__": lambda _: message}
    return cast(JitRefuses, type(like.__name__, (JitRefuses, like), space)(message))
