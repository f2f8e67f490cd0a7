"""cuda-tile's compiler, and the events of cuda-tile that a recording follows."""

import sys
from collections.abc import Callable
from typing import Any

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
    for name in "cuda.tile._cext", "cuda.tile._compile":
        if name in sys.modules:
            vars(sys.modules[name])["get_compute_capability"] = lambda *_: capability()
