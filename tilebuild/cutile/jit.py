"""cuda-tile's own launch, search and compiler, and the ways to stand in for them."""

import sys
import typing
from collections.abc import Callable
from typing import Any

_is_stood_in = False


def jit_launch() -> Callable[..., None]:
    """cuda-tile's own launch, whoever has replaced `ct.launch` since."""
    from cuda.tile import _cext

    return typing.cast(Callable[..., None], _cext.launch)


def wrap_jit_launch(wrapper: Callable[..., None]) -> None:
    """Replace what `jit_launch` gives."""
    from cuda.tile import _cext

    _cext.launch = wrapper


def jit_search() -> Callable[..., Any]:
    from cuda.tile.tune import _tune

    return typing.cast(Callable[..., Any], _tune.exhaustive_search)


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


def replace_entry_points(
    launch: Callable[..., None], search: Callable[..., Any]
) -> tuple[Callable[..., None], Callable[..., Any]]:
    """Replace `ct.launch` and `ct.tune.exhaustive_search`, and give what they were."""
    import cuda.tile.tune

    earlier = cuda.tile.launch, cuda.tile.tune.exhaustive_search
    cuda.tile.launch, cuda.tile.tune.exhaustive_search = launch, search
    return earlier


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


def stand_in(
    launch: Callable[..., None],
    search: Callable[..., Any],
    capability: Callable[[], tuple[int, int]],
) -> None:
    """Replace the JIT itself, and what it would ask the driver."""
    from cuda.tile import _cext
    from cuda.tile.tune import _tune

    global _is_stood_in
    _is_stood_in = True
    replace_entry_points(launch, search)
    _cext.launch, _tune.exhaustive_search = launch, search
    for name in "cuda.tile._cext", "cuda.tile._compile":
        if name in sys.modules:
            vars(sys.modules[name])["get_compute_capability"] = lambda *_: capability()
