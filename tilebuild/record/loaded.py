"""In a recording, a kernel from `tilebuild.load` runs as its live kernel wherever the bundle does
not serve the call at full speed. So those calls are recorded, before the first build too."""

import importlib
import importlib.util
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from tilebuild.bundle.identity import KernelId
from tilebuild.cutile import hooks
from tilebuild.cutile import kernels as cutile
from tilebuild.errors import BundleError, NoVariantError
from tilebuild.runtime import driver, entry, packages
from tilebuild.runtime.kernels import Kernel
from tilebuild.runtime.observer import Chosen, Observer
from tilebuild.watching.events import Log


class LoadedKernels(Observer):
    def __init__(self, log: Log) -> None:
        self._log = log

    def chose(self, event: Chosen) -> None:
        if event.is_loaded:
            self._log(event)

    def launch(self, stream: Any, grid: Any, kernel: Any, args: Any, /, **options: Any) -> None:
        if isinstance(kernel, Kernel):
            kernel = _stand_in(stream, kernel, args) or kernel
        # A live kernel goes through the recorder, which decides what runs it.
        launch = hooks.jit().launch if cutile.is_kernel(kernel) else super().launch
        launch(stream, grid, kernel, args, **options)


def _stand_in(stream: Any, kernel: Kernel, args: Any) -> Any:
    name, hints = kernel._name, dict(kernel._hints)
    with suppress(BundleError, NoVariantError):  # it is not built yet
        dispatcher = entry.binding_of(kernel)[1]
        name, call = dispatcher.name, dispatcher.read(stream, kernel, args)
        arch = driver.device(call.device).arch
        if best := dispatcher.best(call, arch):
            if not dispatcher.why_slow(call, arch, *best):
                return None
            hints |= dict(best[1].hints)  # so that the new row differs by layout alone
    live = _live_kernel(kernel._package, name)
    return live.replace_hints(**hints) if live and hints else live


@cache
def _live_kernel(package: str, name: str) -> Any:
    """None for a factory's kernel, or unless exactly one has that name."""
    from tilebuild.builder.frontend.scan import kernel_modules

    if not importlib.util.find_spec("cuda.tile"):
        return None
    if ":" in name:
        full = KernelId(name)
        modules, name = [full.module], full.local_name
    else:
        folders = map(Path, packages.directories(package))
        modules = [module for folder in folders for module in kernel_modules(folder, package)]
    found = {getattr(importlib.import_module(module), name, None) for module in modules}
    kernels = [*filter(cutile.is_kernel, found)]
    return kernels[0] if len(kernels) == 1 else None
