"""Puts tilebuild's launch and search in place of cuda-tile's."""

import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

from tilebuild.cutile import hooks, versions
from tilebuild.cutile import kernels as cutile
from tilebuild.errors import BundleError
from tilebuild.imports import after_import
from tilebuild.runtime import _native, observer, packages
from tilebuild.runtime.dispatch import warn_once
from tilebuild.runtime.live import aliases, matching
from tilebuild.runtime.searches import search

# For each activated package, the top-level packages whose kernels it takes; None for all.
scopes: dict[str, set[str] | None] = {}
_routes = object()  # stands for the state of `scopes`


def activate(package: str, scoped: bool) -> None:
    try:
        problem = versions.why_unreadable()
    except ImportError as error:
        raise BundleError(
            f"tilebuild.activate needs cuda-tile, though not its compiler ({error}). "
            "Install it with `pip install cuda-tile`."
        ) from None
    if problem and matching.is_strict():
        raise BundleError(problem)
    if problem:
        packages.declined.add(package)
        return warn_once("", "version", f"the JIT stays in use, since {problem}")
    scopes[package] = _roots(package) if scoped else None
    _renew_routes()
    _install()
    if late := late_warning(package, hooks.jit().launch):
        warn_once(package, "late", late)
    # A library may have wrapped ct.launch since the first time, and its wrapper must stay.
    if hooks.public().launch in (_native.launch, _native.launch_scoped):
        hooks.set_public(_native.launch if None in scopes.values() else _native.launch_scoped)


def late_warning(package: str, launch: object) -> str | None:
    """About the modules that took `launch` from cuda-tile before the package was activated."""
    bundle = None
    with suppress(BundleError):
        bundle = packages.find(package)
    roots = {
        "__main__",
        *(name.module.partition(".")[0] for name in (bundle.kernels if bundle else ())),
    }
    modules = (pair for pair in [*sys.modules.items()] if pair[0].partition(".")[0] in roots)
    holders = [
        n for n, m in modules if any(x is launch for x in [*getattr(m, "__dict__", {}).values()])
    ]
    if not holders:
        return None
    return (
        f"{package} is activated too late for {', '.join(holders)}, which already took cuda-tile's "
        "own launch and will use the JIT. Activate it first, or put `activate = true` in tile.toml."
    )


def is_in_scope(kernel: Any) -> bool:
    maker = (
        cutile.function_of(kernel) if cutile.is_kernel(kernel) else getattr(kernel, "func", kernel)
    )
    root = str(getattr(maker, "__module__", "")).partition(".")[0]
    names = {root, *aliases.usual_names(root)}
    return root == "tilebuild" or any(roots is None or names & roots for roots in scopes.values())


def _roots(package: str) -> set[str]:
    bundle = packages.find(package)
    kernels = bundle.kernels.items() if bundle else ()
    names = (n for name, listing in kernels for n in (name, listing.function or name))
    return {name.partition(":")[0].partition(".")[0] for name in (package, *names)}


@cache
def _install() -> hooks.Hooks:
    """Gives the launch and the search that were in place, which may be someone's wrappers."""

    def cover_jax() -> None:
        from tilebuild.runtime.live import jax_calls

        jax_calls.serve(is_in_scope)

    earlier = hooks.public()
    hooks.set_public(_native.launch, _search)
    after_import("cuda.tile.jax", cover_jax)
    after_import("torch._dynamo", _hide_from_dynamo)
    return earlier


def _hide_from_dynamo() -> None:
    """For a search. The C extension keeps torch.compile out of a launch."""
    with suppress(AttributeError, KeyError):
        sys.modules["torch._dynamo.trace_rules"].add("tilebuild")


def route(kernel: Any) -> tuple[object, Callable[..., None]]:
    """Which launch takes the kernel. That stays on the kernel until a pack is next activated."""
    is_ours = is_in_scope(kernel)
    if observer.current and not is_ours:
        observer.current.ignored(kernel)
    found = _routes, _native.launch if is_ours else _install().launch
    if cutile.is_kernel(kernel):
        vars(kernel)["_tilebuild_route"] = found
    return found


def _renew_routes() -> None:
    global _routes
    _native.set_scopes(_routes := object())


def _search(given: hooks.Search) -> Any:
    # Its kernel may be a function that makes one, and that is judged by its own module.
    if not is_in_scope(given.kernel):
        return _install().search(given)
    return (observer.current or observer.Observer()).search(given, search.over_bundles)
