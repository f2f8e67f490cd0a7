"""`load`, and the kernel handles that it gives."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from tilebuild.bundle.hints import DEFAULT_OPT_LEVEL, HINT_VALUES, HintValue
from tilebuild.bundle.model import is_constant, value_of
from tilebuild.cutile import kernels as cutile
from tilebuild.errors import NoVariantError, choices
from tilebuild.runtime import driver, packages
from tilebuild.runtime.choice import Shipped
from tilebuild.runtime.dispatch import Dispatcher


class Config(NamedTuple):
    """Values that a kernel was built for. `hints` suits `replace_hints(**hints)`."""

    constants: dict[str, Any]
    hints: dict[str, int | None]


class Kernel:
    """A prebuilt kernel, to be passed to `tilebuild.launch`."""

    def __init__(self, package: str, name: str, hints: Mapping[str, HintValue]) -> None:
        self._package, self._name, self._hints = package, name, hints
        self._narrowed: dict[frozenset[tuple[str, HintValue]], Kernel] = {}

    def replace_hints(self, **hints: Any) -> "Kernel":
        """This kernel, narrowed to the variants with these hints. None means 'not set'."""
        for name in hints:
            if name not in HINT_VALUES:
                raise TypeError(f"{name!r} is not a hint; {choices(name, HINT_VALUES)}")
        key = frozenset((name, cutile.hint_value(value)) for name, value in hints.items())
        if key not in self._narrowed:
            self._narrowed[key] = Kernel(self._package, self._name, {**self._hints, **dict(key)})
        return self._narrowed[key]

    def configs(self, device: int = 0) -> list[Config]:
        """The constants and hints that were built for this GPU, in the order of tile.toml."""
        dispatcher, arch = self._dispatcher(), driver.device(device).arch
        [(bundle, entry)] = dispatcher.shipped
        if arch not in entry.shards:
            from tilebuild.runtime.explain import misses

            raise misses.not_built(bundle, entry.name, arch, device, entry.shards)
        unset = {n: DEFAULT_OPT_LEVEL if n == "opt_level" else None for n in entry.hint_names}
        distinct: dict[tuple[Any, Any], None] = {}
        for variant in sorted(bundle.variants(entry, arch), key=lambda variant: variant.order):
            if dispatcher.has_hints(variant, arch) and not variant.grids:
                pairs = zip(entry.parameters, variant.params, strict=True)
                distinct[tuple(pair for pair in pairs if is_constant(pair[1])), variant.hints] = (
                    None
                )
        return [
            Config({name: value_of(param) for name, param in constants}, {**unset, **dict(hints)})
            for constants, hints in distinct
        ]

    def _dispatcher(self) -> Dispatcher:
        bundle = packages.require(self._package)
        entry = bundle.entry(_full_name(self._package, self._name))
        return Dispatcher(entry.name, entry.parameters, [Shipped(bundle, entry)], self._hints)

    def __reduce__(self) -> tuple[Any, ...]:
        return Kernel, (self._package, self._name, self._hints)

    def __repr__(self) -> str:
        return f"<tilebuild.Kernel {self._name} of {self._package}>"


class Kernels:
    """The kernels of a package: `kernels.matmul`, or `kernels["pkg.module:matmul"]`."""

    def __init__(self, package: str) -> None:
        self.__package = package
        self.__kernels: dict[str, Kernel] = {}

    def __getitem__(self, name: str) -> Kernel:
        if name not in self.__kernels:
            # Without a bundle the name is checked at the first launch: a build imports the
            # package too, and so does an author who has yet to build.
            waits = packages.bundles_are_off() or not packages.location_of(self.__package)
            full = name if waits else _full_name(self.__package, name)
            kernel = self.__kernels.setdefault(full, Kernel(self.__package, full, {}))
            self.__kernels[name] = kernel
        return self.__kernels[name]

    def __getattr__(self, name: str) -> Kernel:
        if name.startswith(("__", "_Kernels__")):
            raise AttributeError(name)
        try:
            kernel = vars(self)[name] = self[name]
        except _UnknownKernel as error:
            raise AttributeError(str(error)) from None
        return kernel

    def __iter__(self) -> Iterator[str]:
        return map(str, packages.require(self.__package).kernels)

    def __contains__(self, name: object) -> bool:
        return any(name in (full, full.name) for full in packages.require(self.__package).kernels)

    def __dir__(self) -> list[str]:
        bundle = packages.find(self.__package)
        return sorted({kernel.name for kernel in bundle.kernels}) if bundle else []

    def __repr__(self) -> str:
        return f"<tilebuild.Kernels of {self.__package}>"


def load(package: str) -> Kernels:
    """The prebuilt kernels of `package`. Nothing is read until one of them is asked for."""
    packages.register(package)
    return Kernels(package)


class _UnknownKernel(KeyError, NoVariantError):
    def __str__(self) -> str:
        return str(self.args[0])


def _full_name(package: str, name: str) -> str:
    known = packages.require(package).kernels
    if name in known:
        return name
    fits = [str(full) for full in known if name in (full.name, full.local_name)]
    if len(fits) == 1:
        return fits[0]
    if fits:
        raise _UnknownKernel(f"{name!r} fits several kernels; index with one of {fits}")
    raise _UnknownKernel(
        f"{package} has no prebuilt kernel {name!r}; list it in tile.toml, or "
        f"{choices(name, known)}"
    )
