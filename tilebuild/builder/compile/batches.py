"""Groups variants into the batches that are compiled together, each into one fatbin an arch."""

from collections.abc import Iterator, Sequence
from hashlib import sha256
from typing import NamedTuple

from tilebuild.builder.frontend.messages import Source
from tilebuild.builder.plan.entry import KernelPlan
from tilebuild.builder.plan.priority import Planned
from tilebuild.bundle.model import Hints, Scalar, runtime_names
from tilebuild.cutile.model import Signature
from tilebuild.spec.model import ArraySpec

# Starting tileiras costs as much as compiling several small kernels, so those share a run. Large
# ones gain little by it and need to spread over the cores. Neither number may depend on the
# machine, since the grouping shows in the wheel.
_SMALL_A_BATCH, _LARGE_A_BATCH = 8, 2


class Batch(NamedTuple):
    source: Source
    hints: Hints
    signatures: tuple[Signature, ...]
    instead: Hints | None = None  # the hints to compile with, if they are not those asked for


def batches_of(kernel: KernelPlan) -> dict[Batch, list[str]]:
    """With the archs of each. An arch is grouped alone, so that the others do not disturb it."""
    info, batches, sources = kernel.listed.info, dict[Batch, list[str]](), dict[object, Source]()
    size = _LARGE_A_BATCH if info.multiplies_matrices else _SMALL_A_BATCH
    for arch, variants in kernel.variants.items():
        alike: dict[tuple[Source, Hints, Hints | None, object], list[Planned]] = {}
        for symbol, variant in variants.items():
            # A kernel that is the same on several cards is lowered once.
            source = sources.setdefault(variant.source.code or variant.source, variant.source)
            passed = runtime_names(info.parameters, variant.signature.params)
            # A candidate may well fail or take very long, so it goes alone.
            instead = variant.change.hints if variant.change else None
            key = (
                source,
                variant.hints,
                instead,
                symbol if variant.candidate else (passed, variant.step),
            )
            alike.setdefault(key, []).append(variant)
        for (source, hints, instead, _), group in alike.items():
            for signatures in _split(sorted(map(_keyed, group)), size):
                batches.setdefault(Batch(source, hints, signatures, instead), []).append(arch)
    return batches


def _keyed(variant: Planned) -> tuple[str, Signature]:
    """The variants that one row brings have keys that start alike."""
    point = variant.point
    ranges = (s.lifted[:2] if isinstance(s, Scalar) and s.lifted else s for s in point.specs)
    kept = [s.unmarked()._replace(layout=None) if isinstance(s, ArraySpec) else s for s in ranges]
    family = repr((kept, point.lifting and point.lifting.conditions))
    return _bits(family) + _bits(variant.signature.symbol), variant.signature


def _bits(text: str) -> str:
    return f"{int.from_bytes(sha256(text.encode(errors='replace')).digest()[:8]):064b}"


def _split(
    keyed: Sequence[tuple[str, Signature]], size: int, depth: int = 0
) -> Iterator[tuple[Signature, ...]]:
    """By the bits of the keys, until each part is small enough. So a new variant changes only the
    batch that it falls into, where cutting by position would change all that follow."""
    if len(keyed) <= size:
        yield from [tuple(signature for _, signature in keyed)] * bool(keyed)
        return
    for bit in "01":
        yield from _split([pair for pair in keyed if pair[0][depth] == bit], size, depth + 1)
