"""Asks cuda-tile's front end whether a live kernel is the one that a variant was built from."""

from tilebuild.bundle.constants import import_name, name_of
from tilebuild.bundle.facts import Call, ValueFacts
from tilebuild.bundle.model import Scalar, Variant
from tilebuild.cutile.kernels import parameters_of
from tilebuild.cutile.model import Rejected, Signature, Target
from tilebuild.runtime.choice import Shipped


class Judge:
    """For one call. The kernels of one factory share their signatures, and so the answers."""

    def __init__(self, call: Call, arch: str) -> None:
        self._call, self._arch = call, arch
        self._digests: dict[object, str | None] = {}

    def confirms(self, source: Shipped, variant: Variant) -> bool:
        version = source.bundle.manifest.toolchain["bytecode"]
        key = variant.params, variant.hints, variant.jit_padding, version
        if key not in self._digests:
            self._digests[key] = self._digest(variant, Target(self._arch, version))
        return variant.bytecode is not None and self._digests[key] == variant.bytecode

    def _digest(self, variant: Variant, target: Target) -> str | None:
        signature = Signature(variant.symbol, variant.params, variant.jit_padding)
        try:
            # The signature finds classes by name, and those must be the arguments' own.
            if any(import_name(name_of(cls)) is not cls for cls in self._call.classes):
                return None
            from tilebuild.cutile.lowering import lower

            lowered = lower(self._call.kernel, [signature], variant.hints, target)
            if not self._still_lifts(variant, target):
                return None
        except (Rejected, ImportError, AttributeError):
            return None
        return lowered.digests[variant.symbol]

    def _still_lifts(self, variant: Variant, target: Target) -> bool:
        """Equal general code is not enough: an edit may matter only where a value is constant."""
        from tilebuild.cutile.lifting.proof import holds

        params, wanted = list(variant.params), dict[str, tuple[int, int] | None]()
        names = parameters_of(self._call.kernel)
        for position, (name, param, facts) in enumerate(
            zip(names, params, self._call.args, strict=True)
        ):
            if isinstance(param, Scalar) and param.lifted and isinstance(facts, ValueFacts):
                low, high = param.lifted.low, param.lifted.high
                ends = -(2**31) if low is None else low, 2**31 - 1 if high is None else high
                params[position], wanted[name] = (
                    facts.actual,
                    ends if param.dtype == "int32" else None,
                )
        return not wanted or holds(self._call.kernel, params, wanted, target)
