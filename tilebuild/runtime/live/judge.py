"""Asks cuda-tile's front end whether a live kernel is the one that a variant was built from."""

from tilebuild.bundle.constants import import_name, name_of
from tilebuild.bundle.model import Scalar, Variant
from tilebuild.cutile.model import Rejected, Signature, Target
from tilebuild.runtime.choice import Shipped
from tilebuild.runtime.facts import Call


class Judge:
    """For one call. The kernels of one factory share their signatures, and so the answers."""

    def __init__(self, call: Call, arch: str) -> None:
        self._call, self._arch = call, arch
        self._digests: dict[object, str | None] = {}

    def confirms(self, source: Shipped, variant: Variant) -> bool:
        version = source.bundle.manifest.toolchain["bytecode"]
        key = variant.params, variant.hints, variant.exact, version
        if key not in self._digests:
            self._digests[key] = self._digest(source, variant, Target(self._arch, version))
        return variant.bytecode is not None and self._digests[key] == variant.bytecode

    def _digest(self, source: Shipped, variant: Variant, target: Target) -> str | None:
        pairs = zip(source.entry.parameters.items(), variant.params, strict=True)
        runtime = frozenset(n for (n, note), p in pairs if note.constant and isinstance(p, Scalar))
        signature = Signature(variant.symbol, variant.params, variant.exact)
        try:
            # The signature finds classes by name, and those must be the arguments' own.
            if any(import_name(name_of(cls)) is not cls for cls in self._call.classes):
                return None
            from tilebuild.cutile.lowering import lower

            lowered = lower(self._call.kernel, [signature], variant.hints, runtime, target)
        except (Rejected, ImportError, AttributeError):
            return None
        return lowered.digests[variant.symbol]
