"""Compiles other code for a sample's variant, and the JIT's own code for its call."""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

from tilebuild.builder.cache import Cache
from tilebuild.builder.children.processes import Children
from tilebuild.builder.compile.toolchain import CompileJob, compile_job, find_toolchain
from tilebuild.builder.frontend.messages import Gpu, KernelInfo, Recipe
from tilebuild.builder.frontend.pool import Frontend
from tilebuild.builder.improving.changes import with_constants
from tilebuild.bundle.closures import bound
from tilebuild.bundle.constants import Constant
from tilebuild.bundle.facts import ArrayFacts, ValueFacts, assumed_by_jit
from tilebuild.bundle.hints import DEFAULT_OPT_LEVEL
from tilebuild.bundle.identity import KernelId
from tilebuild.bundle.model import Array, Hints, Scalar, Variant, leaves, map_leaves
from tilebuild.bundle.reader import Bundle
from tilebuild.cutile.model import Lowered, Signature, Target, Use
from tilebuild.runtime.programs import words_of
from tilebuild.tuning.samples import Sample
from tilebuild.tuning.worker import Prepared
from tilebuild.watching.installed import factory_arguments

_MOST_SECONDS = 60  # for one compile; a candidate that needs more spills too much to win


class Code(NamedTuple):
    """An open variant stays open here."""

    variant: Variant
    hints: Hints  # that it was compiled with
    image: bytes
    kept: tuple[tuple[int, Constant], ...] = ()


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

    def with_nothing_lifted(self, sample: Sample, hints: Hints) -> Code:
        variant, own = self.variants[sample.symbol], sample.call.args
        numbers = [
            *(x.actual if isinstance(x, ValueFacts) else None for x in own),
            *self._closure(sample),
        ]
        lifted = (i for i, param in enumerate(variant.params) if getattr(param, "lifted", None))
        kept = tuple((i, value) for i in lifted if (value := numbers[i]))
        params = with_constants(Signature("", variant.params), kept).params
        plain = variant._replace(params=params, lifting=None)
        return self._compiled(sample, plain, hints)._replace(kept=kept)

    def as_the_jit(self, sample: Sample) -> Code:
        variant, notes = self.variants[sample.symbol], self._info(sample.kernel).parameters.values()
        triples = zip(variant.params, sample.call.args, notes, strict=False)
        params = tuple(_as_called(param, facts, note.constant) for param, facts, note in triples)
        jits = variant._replace(symbol="jit", params=params, lifting=None, jit_padding=True)
        return self._compiled(sample, jits, variant.hints)

    def launch_of(self, code: Code, sample: Sample) -> Prepared:
        variant: Variant | None = code.variant
        if len(code.variant.params) > len(sample.call.args):
            variant = bound(code.variant, self._closure(sample))
        assert variant, "a variant is launched only on the samples that it serves"
        return Prepared(code.image, variant.symbol, *words_of(variant, sample.call, sample.values))

    def _closure(self, sample: Sample) -> Sequence[Constant]:
        return [*self._info(sample.kernel).closure.values()]

    def _describe(self, name: KernelId) -> KernelInfo:
        recipe = Recipe(name.definition, factory_arguments(name))
        info: KernelInfo = self._frontend.call(self._gpu, "describe", recipe)
        return info

    def _lowered(self, sample: Sample, variant: Variant, instead: Hints | None) -> Lowered:
        signature = Signature(variant.symbol, variant.params, variant.jit_padding, variant.lifting)
        target = Target(sample.arch, self.bundle.manifest.toolchain["bytecode"])
        question = self._info(sample.kernel).source, (signature,), variant.hints, instead, target
        lowered: Lowered = self._frontend.call(self._gpu, "lower", *question)
        return lowered

    def _compiled(self, sample: Sample, variant: Variant, hints: Hints) -> Code:
        level = dict(hints).get("opt_level", DEFAULT_OPT_LEVEL)
        bytecode = self._lowered(sample, variant, hints).bytecode
        job, store = CompileJob(bytecode, sample.arch, level, self.bundle.host, False), self._store
        if not (compiled := store.get(key := job.key(self.toolchain))):
            compiled = compile_job(self.toolchain, job, _MOST_SECONDS, self._children)
            store.put(key, compiled)
        resources = compiled.resources[variant.symbol]
        return Code(variant._replace(resources=resources), hints, compiled.fatbin)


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
