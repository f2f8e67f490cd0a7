"""Ranks the variants of one kernel and arch. A launch takes the first that is valid."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from tilebuild.builder.frontend.messages import Source
from tilebuild.builder.plan.points import Point
from tilebuild.bundle.model import (
    Array,
    Change,
    Figures,
    FileRef,
    Hints,
    Kind,
    Param,
    Resources,
    Variant,
    leaves,
)
from tilebuild.bundle.preference import preference, strength_of
from tilebuild.cutile.model import Signature
from tilebuild.spec import rungs as ladder


@dataclass(frozen=True, slots=True)
class Planned:
    kind: Kind
    source: Source
    signature: Signature
    hints: Hints
    layout: str
    position: int  # on the ladder
    point: Point
    is_optional: bool  # no row depends on it, so it is left out if it does not compile
    instead: "Planned | None"  # what then takes its place
    candidate: bool = False  # of a search, so its row may be left out with it
    order: int = 0
    priority: int = 0
    card: Figures = ()  # those that its code may depend on
    change: Change | None = None
    step: int = 0  # of a budget, at which it is added; each has its own batches

    def variant(self) -> Variant:
        """Without what only the compiler can tell."""
        symbol, params, jit_padding, lifting = self.signature
        named = self.kind, params, self.hints, self.layout, self.priority, self.order, symbol
        made = Variant(*named, FileRef("", ""), Resources(0, 0, 0), jit_padding=jit_padding)
        return made._replace(lifting=lifting, card=self.card, change=self.change)


def prioritized(variants: Mapping[str, Planned]) -> dict[str, Planned]:
    """The same variants, by symbol and in the same order, each with its priority."""
    upright = {v.point for v in variants.values() if not _is_transposed(v)}
    has_transposed = any(map(_is_transposed, variants.values()))
    listed = {_axes(ladder.on_rung(p.specs, "contiguous")) for p in upright if has_transposed}

    def key(variant: Planned) -> tuple[int, ...]:
        _, params, jit_padding, lifting = variant.signature
        # A transposed rung goes behind the rungs of a row that lists those very axes.
        yields = _is_transposed(variant) and _axes(params) in listed
        position = ladder.YIELDED if yields else variant.position
        first, *rest = preference(position, params, jit_padding, lifting, variant.order)
        is_for_all = not (variant.change and variant.change.grids)
        # Among the layouts of recorded calls, a better one counts for more than a kept constant.
        return first, -strength_of(params) * (variant.layout == ladder.SEEN), *rest, is_for_all

    ranked = sorted(variants, key=lambda symbol: key(variants[symbol]))
    priorities = {symbol: priority for priority, symbol in enumerate(ranked)}
    return {symbol: replace(v, priority=priorities[symbol]) for symbol, v in variants.items()}


def _is_transposed(variant: Planned) -> bool:
    return ladder.rung_named(variant.layout).turned is not None


def _axes(params: Iterable[Param]) -> tuple[object, ...]:
    """The parameters with no assumption but fixed values. A side array may have none."""
    return tuple(
        (leaf.dtype, *(dim.value for dim in leaf.shape), _turn(leaf))
        if isinstance(leaf, Array)
        else leaf
        for leaf in leaves(params)
    )


def _turn(array: Array) -> int:
    """How far from the last axis the contiguous one is."""
    return next((i for i, dim in enumerate(reversed(array.strides)) if dim.value == 1), 0)
