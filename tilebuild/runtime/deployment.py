"""`which`, `available`, `preload` and `report`: what an application asks beside its launches."""

import sys
from typing import Any, NamedTuple

from tilebuild.bundle.model import is_constant
from tilebuild.errors import Error
from tilebuild.runtime import cards, counts, driver, entry, packages


class Variant(NamedTuple):
    """A prebuilt variant. `constants` lacks those that it takes at run time."""

    kernel: str
    layout: str
    hints: dict[str, int]
    constants: dict[str, Any]


def which(stream: Any, kernel: Any, args: tuple[Any, ...]) -> Variant | None:
    """The variant that `launch` would take, or None for a miss. Nothing is launched or loaded."""
    dispatcher = entry.binding_of(kernel)[1]
    call = dispatcher.read(stream, kernel, args)
    best = dispatcher.best(call, driver.device(call.device).arch)
    if best is None:
        return None
    source, variant = best
    params = zip(dispatcher.names, variant.params, args, strict=True)
    constants = {name: value for name, param, value in params if is_constant(param)}
    return Variant(str(source.entry.name), variant.layout, dict(variant.hints), constants)


def available(package: str, device: int | None = None) -> bool:
    """Whether `package` has kernels for this GPU. False with no driver, GPU, package or bundle.

    The default is the process's own GPU. The process can still fork workers afterwards.
    While the package is being recorded or built it is True, so that those meet its kernels.
    """
    if package in packages.declined:
        return False
    try:
        arch = dict(enumerate(cards.archs()))[cards.own() if device is None else device]
        return packages.bundles_are_off() or arch in packages.require(package).archs
    except (Error, KeyError):
        return False


def report() -> dict[str, Any]:
    """For a health check, as plain data: each pack, active or not, and each kernel's launches."""
    packs = {
        name: {"version": packages.version_of(name), "serves_gpu": available(name)}
        for name in (*packages.registered, *sorted(packages.declined))
    }
    return {"packs": packs, "kernels": counts.by_kernel()}


def preload(package: str, device: int | None = None) -> None:
    """Checks and loads now all that `package` has for this GPU, so that no launch has to.

    The default is the process's own GPU, and no other is opened.
    If a library's kernels have changed since the build, it raises, or warns if the JIT can step in.
    """
    if packages.bundles_are_off():
        return
    # Otherwise a launch would import these when it first needs them.
    from tilebuild.bundle import closures  # noqa: F401
    from tilebuild.runtime.arguments import torch_getters  # noqa: F401
    from tilebuild.runtime.explain import miss_file, misses, slowness  # noqa: F401

    driver.api()
    device = cards.own() if device is None else device
    bundle, arch = packages.require(package), driver.device(device).arch
    if arch not in bundle.archs:
        raise misses.not_built(bundle, package, arch, device, bundle.archs)
    with driver.context(device):
        for _, variant in bundle.distinct_variants(arch):
            driver.call("cuFuncLoad", driver.load_function(bundle, variant))
    if "cuda.tile" in sys.modules:
        from tilebuild.runtime.live import warming

        warming.warm(bundle, arch)
