"""`launch` and `activate`, and the Python functions that the C extension calls back."""

import sys
from types import SimpleNamespace
from typing import Any

from tilebuild.cutile import kernels as cutile
from tilebuild.runtime import _native, driver, packages
from tilebuild.runtime.arguments import buffers, kinds
from tilebuild.runtime.dispatch import Binding
from tilebuild.runtime.kernels import Kernel
from tilebuild.runtime.log import is_set

launch = _native.launch

# A free-threaded Python turns its GIL on when it imports the extension, unless it is forbidden to.
if not getattr(sys, "_is_gil_enabled", lambda: True)():
    raise ImportError("tilebuild needs the GIL; run Python without PYTHON_GIL=0 or -X gil=0")


def activate(package: str, *, scoped: bool = False) -> None:
    """Make `ct.launch` and `ct.tune.exhaustive_search` use the bundle of `package`.

    Call it before importing the library that has the kernels. With `scoped`, kernels of other
    top-level packages than the bundle's go to the JIT untouched.
    """
    if packages.bundles_are_off():
        return
    if is_set("TILEBUILD_DISABLE"):
        return packages.declined.add(package)
    packages.register(package)
    from tilebuild.runtime.live import activation

    activation.activate(package, scoped)


def bind(kernel: Any) -> Binding:
    """What `launch` needs of a kernel. It stays on the kernel for as long as its guards hold."""
    if isinstance(kernel, Kernel):
        binding = kernel._dispatcher().binding([], [])
    elif cutile.is_kernel(kernel):
        from tilebuild.runtime.live import matching

        binding = matching.bind(kernel)
    else:
        raise TypeError(f"expected a @ct.kernel or a kernel from tilebuild.load, not {kernel!r}")
    vars(kernel)["_tilebuild"] = binding
    return binding


def _route(kernel: Any) -> object:
    from tilebuild.runtime.live import activation

    return activation.route(kernel)


def binding_of(kernel: Any) -> Binding:
    """The one that the next launch would use."""
    kept: Binding | None = getattr(kernel, "_tilebuild", None)
    return kept if kept and all(map(_native.holds, kept[2:])) else bind(kernel)


_native.set_hooks(
    SimpleNamespace(
        bind=bind,
        route=_route,
        argument_kind=kinds.argument_kind,
        stream_kind=kinds.stream_kind,
        address_of=driver.address_of,
        primary_context=driver.primary_context,
        memory_pool=buffers.memory_pool,
        lend=buffers.lend,
        take_back=buffers.take_back,
        fail=driver.fail,
    )
)
