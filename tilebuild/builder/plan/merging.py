"""Joins the plans of cards that were imported apart, since their code asked about the GPU."""

import zlib
from collections.abc import Iterable
from dataclasses import replace

from tilebuild.builder.plan.entry import KernelPlan
from tilebuild.bundle.model import Figures
from tilebuild.cutile.model import Signature
from tilebuild.errors import ConfigError


def for_card(plan: KernelPlan, card: Figures) -> KernelPlan:
    """Its variants marked with the card, and with symbols of their own."""
    suffix = f"_{zlib.crc32(repr(card).encode()):08x}"

    def renamed(signature: Signature) -> Signature:
        return signature._replace(symbol=signature.symbol + suffix)

    variants = {
        arch: {
            s + suffix: replace(v, signature=renamed(v.signature), card=card)
            for s, v in found.items()
        }
        for arch, found in plan.variants.items()
    }
    batches = {
        replace(batch, signatures=tuple(map(renamed, batch.signatures))): archs
        for batch, archs in plan.batches.items()
    }
    return replace(plan, variants=variants, batches=batches)


def merged(plans: Iterable[KernelPlan]) -> list[KernelPlan]:
    by_name: dict[str, KernelPlan] = {}
    for plan in plans:
        by_name[plan.name] = _joined(by_name[plan.name], plan) if plan.name in by_name else plan
    return [by_name[name] for name in sorted(by_name)]


def _joined(first: KernelPlan, second: KernelPlan) -> KernelPlan:
    """Joins two cards' plans for one kernel.

    Whatever differs between them loses its fingerprint, so that at run time the front end has to
    match it on the user's card.
    """
    one, other = first.listed, second.listed
    if one.info.parameters != other.info.parameters:
        raise ConfigError(
            f"the parameters of {first.name} depend on the GPU; give each form a name of its own"
        )
    info = replace(one.info, plain=one.info.plain and other.info.plain)
    if info.fingerprint != other.info.fingerprint:
        info = replace(info, fingerprint=None, plain=False)
    both = {**one.classes, **other.classes}
    classes = {
        n: digest if one.classes.get(n, digest) == digest else None for n, digest in both.items()
    }
    batches = dict(first.batches)
    for batch, archs in second.batches.items():
        # A kernel that is the same on both cards is lowered once.
        batch = replace(batch, gpu=info.gpu) if info.plain and not classes else batch
        batches[batch] = [*batches.get(batch, ()), *archs]
    return replace(
        first,
        listed=replace(one, info=info, classes=classes),
        variants=first.variants
        | {a: first.variants.get(a, {}) | v for a, v in second.variants.items()},
        batches=batches,
        rows=[*first.rows, *second.rows],
        generalized=first.generalized or second.generalized,
    )
