"""Joins the plans of cards that were imported apart, since their code asked about the GPU."""

import zlib
from collections.abc import Iterable
from dataclasses import replace

from tilebuild.builder.plan.entry import KernelPlan
from tilebuild.builder.plan.listing import Listed
from tilebuild.builder.plan.priority import Planned
from tilebuild.bundle.model import Figures
from tilebuild.errors import ConfigError


def for_card(plan: KernelPlan, card: Figures) -> KernelPlan:
    """Its variants marked with the card, and with symbols of their own."""
    suffix = f"_{zlib.crc32(repr(card).encode()):08x}"

    def marked(variant: Planned) -> Planned:
        signature = variant.signature._replace(symbol=variant.signature.symbol + suffix)
        instead = variant.instead and marked(variant.instead)
        return replace(variant, signature=signature, card=card, instead=instead)

    variants = {
        arch: {symbol + suffix: marked(variant) for symbol, variant in found.items()}
        for arch, found in plan.variants.items()
    }
    return replace(plan, variants=variants, parts=[replace(part, card=card) for part in plan.parts])


def merged(plans: Iterable[KernelPlan]) -> list[KernelPlan]:
    by_name: dict[str, KernelPlan] = {}
    for plan in plans:
        if (first := by_name.setdefault(plan.name, plan)) is not plan:
            both = {a: {**first.variants.get(a, {}), **v} for a, v in plan.variants.items()}
            by_name[plan.name] = KernelPlan(
                listed=joined(first.listed, plan.listed),
                variants={**first.variants, **both},
                parts=[*first.parts, *plan.parts],
                generalized=first.generalized or plan.generalized,
                rows=[*first.rows, *plan.rows],
            )
    return [by_name[name] for name in sorted(by_name)]


def joined(one: Listed, other: Listed) -> Listed:
    """One kernel, as two cards showed it.

    Whatever differs between them loses its fingerprint, so that at run time the front end has to
    match it on the user's card.
    """
    if one.info.parameters != other.info.parameters:
        raise ConfigError(
            f"the parameters of {one.info.name} depend on the GPU; give each form a name of its own"
        )
    info = replace(
        one.info,
        plain=one.info.plain and other.info.plain,
        reads_strides=one.info.reads_strides or other.info.reads_strides,
        enums=one.info.enums | other.info.enums,
    )
    if info.fingerprint != other.info.fingerprint:
        info = replace(info, fingerprint=None, plain=False)
    both = {**one.classes, **other.classes}
    classes = {
        n: digest if one.classes.get(n, digest) == digest else None for n, digest in both.items()
    }
    return replace(one, info=info, classes=classes)
