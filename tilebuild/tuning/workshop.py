"""Compiles other code for a sample's variant, and the JIT's own code for its call."""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

from tilebuild.builder.cache import Cache
from tilebuild.builder.children.processes import Children
from tilebuild.builder.compile.toolchain import CompileJob, compile_job, find_toolchain
from tilebuild.builder.frontend.messages import Gpu, KernelInfo, Recipe
from tilebuild.builder.frontend.pool import Frontend
from tilebuild.builder.improving.changes import narrowed
from tilebuild.bundle import checks
from tilebuild.bundle.closures import bound
from tilebuild.bundle.constants import Constant
from tilebuild.bundle.facts import ArrayFacts, ValueFacts, assumed_by_jit
from tilebuild.bundle.hints import DEFAULT_OPT_LEVEL
from tilebuild.bundle.identity import KernelId
from tilebuild.bundle.model import Array, Hints, Scalar, Variant, leaves, map_leaves
from tilebuild.bundle.reader import Bundle
from tilebuild.cutile.model import Lowered, Signature, Target, Use
from tilebuild.runtime.programs import words_of
from tilebuild.spec.tuned import Kept
from tilebuild.tuning.samples import Sample
from tilebuild.tuning.worker import Prepared
from tilebuild.watching.installed import factory_arguments

_MOST_SECONDS = 60  # for one compile; a candidate that needs more spills too much to win


class Code(NamedTuple):
    """An open variant stays open here."""

    variant: Variant
    hints: Hints  # that it was compiled with
    image: bytes
    kept: Kept = ()


class Workshop:
    """Whatever the front end or the compiler refuses raises Rejected."""

    def __init__(
        self, bundle: Bundle, frontend: Frontend, gpu: Gpu, store: Cache, children: Children
    ) -> None:
        self.bundle, self.toolchain = bundle, find_toolchain()
        self._frontend, self._gpu, self._store, self._children = frontend, gpu, store, children
        self._info = cache(self._describe)
        # A factory's own variants come last, so that they replace those of its kernels.
        entries = map(bundle.entry, (*bundle.kernels, *bundle.factories))
        self.variants = {v.symbol: v for e in entries for v in bundle.variants(e, gpu.card.arch)}

    def built(self, symbol: str) -> Code:
        variant = self.variants[symbol]
        hints = variant.change.hints if variant.change else variant.hints
        return Code(variant, hints, self.bundle.fatbin(variant.fatbin))

    def use_of(self, sample: Sample) -> Use | None:
        """None if the kernel is no longer the one that was built."""
        variant = self.variants[sample.symbol]
        lowered = self._lowered(sample, variant, None)
        is_same = lowered.digests[variant.symbol] == variant.bytecode
        return lowered.uses[variant.symbol] if is_same else None

    def with_hints(self, sample: Sample, hints: Hints) -> Code:
        return self._compiled(sample, self.variants[sample.symbol], hints)

    def lifted_in(self, sample: Sample) -> tuple[tuple[int, Constant], ...]:
        """The values that it has for its variant's lifted constants."""
        own = (x.actual if isinstance(x, ValueFacts) else None for x in sample.call.args)
        numbers, lifting = [*own, *self._closure(sample)], self.variants[sample.symbol].lifting
        lifted = (position for position, _ in lifting.example) if lifting else ()
        return tuple((position, value) for position in lifted if (value := numbers[position]))

    def keeping(self, sample: Sample, hints: Hints, kept: Kept) -> Code:
        variant = self.variants[sample.symbol]
        _, params, _, lifting = narrowed(_signature_of(variant), kept)
        changed = variant._replace(params=params, lifting=lifting)
        return self._compiled(sample, changed, hints)._replace(kept=kept)

    def serves(self, code: Code, sample: Sample) -> bool:
        """The call was read for variants that left its numbers open, so those are filled in."""
        variant, given = self._bound(code, sample), sample.call.args
        args = tuple(
            x._replace(constant=x.actual) if isinstance(x, ValueFacts) else x for x in given
        )
        call = sample.call._replace(args=args, consulted={})
        return bool(variant and checks.is_valid(variant, call))

    def as_the_jit(self, sample: Sample) -> Code:
        variant, notes = self.variants[sample.symbol], self._info(sample.kernel).parameters.values()
        triples = zip(variant.params, sample.call.args, notes, strict=False)
        params = tuple(_as_called(param, facts, note.constant) for param, facts, note in triples)
        jits = variant._replace(symbol="jit", params=params, lifting=None, jit_padding=True)
        return self._compiled(sample, jits, variant.hints)

    def launch_of(self, code: Code, sample: Sample) -> Prepared:
        variant = self._bound(code, sample)
        assert variant, "a variant is launched only on the samples that it serves"
        return Prepared(code.image, variant.symbol, *words_of(variant, sample.call, sample.values))

    def _bound(self, code: Code, sample: Sample) -> Variant | None:
        is_open = len(code.variant.params) > len(sample.call.args)
        return bound(code.variant, self._closure(sample)) if is_open else code.variant

    def _closure(self, sample: Sample) -> Sequence[Constant]:
        return [*self._info(sample.kernel).closure.values()]

    def _describe(self, name: KernelId) -> KernelInfo:
        recipe = Recipe(name.definition, factory_arguments(name))
        info: KernelInfo = self._frontend.call(self._gpu, "describe", recipe)
        return info

    def _lowered(self, sample: Sample, variant: Variant, instead: Hints | None) -> Lowered:
        signature = _signature_of(variant)
        target = Target(sample.arch, self.bundle.manifest.toolchain["bytecode"])
        question = self._info(sample.kernel).source, (signature,), variant.hints, instead, target
        lowered: Lowered = self._frontend.call(self._gpu, "lower", *question)
        return lowered

    def _compiled(self, sample: Sample, variant: Variant, hints: Hints) -> Code:
        level = dict(hints).get("opt_level", DEFAULT_OPT_LEVEL)
        bytecode, _, _, liftings, *_ = self._lowered(sample, variant, hints)
        job, store = CompileJob(bytecode, sample.arch, level, self.bundle.host, False), self._store
        if not (compiled := store.get(key := job.key(self.toolchain))):
            compiled = compile_job(self.toolchain, job, _MOST_SECONDS, self._children)
            store.put(key, compiled)
        resources, lifting = compiled.resources[variant.symbol], liftings.get(variant.symbol)
        return Code(variant._replace(resources=resources, lifting=lifting), hints, compiled.fatbin)


def _signature_of(variant: Variant) -> Signature:
    return Signature(variant.symbol, variant.params, variant.jit_padding, variant.lifting)


def _as_called(param: Any, facts: Any, is_constant: bool) -> Any:
    """The parameter as the JIT would compile it for this argument."""
    given = leaves([facts])

    def own(leaf: Any) -> Any:
        found: Any = next(given)
        if isinstance(leaf, Scalar) and is_constant:
            return found.actual
        if not (isinstance(leaf, Array) and isinstance(found, ArrayFacts)):
            return leaf
        jits = assumed_by_jit(found)
        # What an annotation makes static is fixed in the variant too.
        shape, strides = (
            tuple(a if a.value not in least else b for a, b in zip(ours, theirs, strict=True))
            for ours, theirs, least in (
                (leaf.shape, jits.shape, (None,)),
                (leaf.strides, jits.strides, (None, 1)),
            )
        )
        return jits._replace(
            shape=shape, strides=strides, wide=leaf.wide, alias_groups=leaf.alias_groups
        )

    return map_leaves(param, own)
