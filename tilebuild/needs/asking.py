"""Finds what a live kernel's calls need, by asking the front end. It needs no compiler."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

from tilebuild.bundle.identity import KernelId
from tilebuild.bundle.model import Param
from tilebuild.cutile import jit, versions
from tilebuild.cutile import kernels as cutile
from tilebuild.cutile.model import Rejected, Signature, Target, Trace, Use
from tilebuild.needs.need import Need, need_of
from tilebuild.needs.ways import Way, Ways
from tilebuild.spec.observed import ObservedCall
from tilebuild.spec.rungs import on_rung


class Needed(NamedTuple):
    """Equal for launches that one variant would serve at full speed."""

    code: Hashable  # the kernel, or all that a factory makes with other numbers in their closure
    arch: str
    hints: Hashable
    need: Need

    @property
    def family(self) -> Hashable:
        """Equal for launches that one row would serve, if only slowly."""
        return self.code, self.arch, self.hints, self.need.family


def as_it_is(name: KernelId, call: ObservedCall, arch: str) -> Needed:
    """For a kernel that is not generalized, or whose front end cannot be asked."""
    need = need_of([spec for _, spec in call.params], None)
    return Needed((name, call.factory), arch, call.hints, need)


def way_of(kernel: Any, params: Sequence[Param], wanted: Sequence[int], target: Target) -> Way:
    """Runs the front end on one call, and lifts as many of the `wanted` positions as it can."""
    from tilebuild.cutile.lowering import use_of

    trace = Trace()
    try:
        if wanted:
            from tilebuild.cutile.lifting.entry import lift

            trace = lift(kernel, params, wanted, target)
        return Way(trace, use_of(kernel, Signature("use", tuple(params)), target))
    except Rejected as error:
        return Way(trace, refusal=str(error))


class Answer(NamedTuple):
    needed: Needed  # if the kernel is generalized
    kept: tuple[str, ...] = ()  # its numbers that cannot be lifted
    use: Use | None = None


class Asker:
    """It asks once for each way through a kernel."""

    def __init__(self) -> None:
        self._ways: dict[Hashable, Ways] = {}

    def about(
        self, kernel: Any, name: KernelId, call: ObservedCall, arch: str, shared: str | None
    ) -> Answer:
        """`shared` is the open digest of a kernel that a factory made, if it has one. Raises
        Rejected if the kernel does not take the call."""
        parameters, given = cutile.parameters_of(kernel), dict(call.params)
        if given.keys() != parameters.keys():
            raise Rejected(f"its parameters are now {', '.join(parameters)}")
        if versions.why_cannot_lift():
            return Answer(as_it_is(name, call, arch))
        closure = cutile.closure_numbers(cutile.function_of(kernel)) if shared else {}
        specs, code = (
            (*map(given.__getitem__, parameters), *closure.values()),
            shared or call.factory,
        )
        if (ways := self._ways.get((name, code, arch))) is None:
            is_constant = *(note.constant for note in parameters.values()), *[True] * len(closure)
            ways = Ways({position for position, found in enumerate(is_constant) if found})
            self._ways[name, code, arch] = ways
        if (way := ways.find(specs)) is None:
            target = Target(arch, jit.bytecode_versions()[-1])
            found = way_of(kernel, on_rung(specs, "strided"), ways.wanted(specs), target)
            way = ways.add(specs, found)
        if way.refusal:
            raise Rejected(f"the JIT would refuse the call: {way.refusal}")
        kept = tuple(n for i, n in enumerate([*parameters, *closure]) if way.trace.kept.get(i))
        # A kept number may be computed from any argument of the factory, so those count as kept.
        if not closure or closure.keys() & kept:
            kept += tuple(key for key, _ in call.factory or () if key not in closure)
        return Answer(Needed((name, code), arch, call.hints, need_of(specs, way)), kept, way.use)
