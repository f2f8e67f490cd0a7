"""What a wheel with `activate = true` runs when a program first imports cuda-tile."""

from tilebuild.errors import Error
from tilebuild.imports import after_import
from tilebuild.runtime import entry, packages
from tilebuild.runtime.dispatch import warn_once
from tilebuild.runtime.log import is_set


def on_import(package: str) -> None:
    """Installed wheels call this by name, so it must stay."""

    def activate() -> None:
        from tilebuild.runtime.live import activation

        if package in packages.locations:  # `coverage` has another build of it to try
            return
        packages.automatic.add(package)
        try:
            if not (packages.bundles_are_off() or is_set("TILEBUILD_DISABLE")):
                packages.require(package)
            if package not in activation.scopes:
                entry.activate(package, scoped=True)
        except Error as error:
            if is_set("TILEBUILD_STRICT"):
                raise
            packages.give_up(package)
            warn_once(
                package, "jit", f"the JIT stays in use, since {package} does not open: {error}"
            )

    after_import("cuda.tile", activate)
