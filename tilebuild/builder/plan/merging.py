"""Joins the plans of archs that were imported apart, since their code asked about the GPU."""

from collections.abc import Iterable
from dataclasses import replace

from tilebuild.builder.plan.entry import KernelPlan
from tilebuild.errors import ConfigError


def merged(plans: Iterable[KernelPlan]) -> list[KernelPlan]:
    by_name: dict[str, KernelPlan] = {}
    for plan in plans:
        by_name[plan.name] = _joined(by_name[plan.name], plan) if plan.name in by_name else plan
    return [by_name[name] for name in sorted(by_name)]


def _joined(first: KernelPlan, second: KernelPlan) -> KernelPlan:
    """What differs gets no fingerprint, so the front end matches it on the card itself."""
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
        variants=first.variants | second.variants,
        batches=batches,
        rows=[*first.rows, *second.rows],
        generalized=first.generalized or second.generalized,
    )
