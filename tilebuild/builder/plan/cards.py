"""Plans for each card on which the kernels' code may differ.

One import serves all archs, unless some code asks about the GPU. If it asks only for the arch, one
import serves each arch. If it asks for more, such as the count of SMs, each card gets an import.
"""

from collections.abc import Callable, Iterator, Sequence, Set
from contextlib import suppress
from dataclasses import replace

from tilebuild.builder.config.settings import Settings
from tilebuild.builder.frontend.messages import Gpu, KernelInfo, Survey
from tilebuild.builder.frontend.pool import Frontend
from tilebuild.builder.plan.entry import KernelPlan
from tilebuild.builder.plan.limits import Limit
from tilebuild.builder.plan.merging import for_card, merged
from tilebuild.errors import ConfigError
from tilebuild.pretend.cards import CARDS, Card, usual_card
from tilebuild.spec.model import Table

Plan = Callable[[Settings, Gpu], tuple[Survey, list[KernelPlan]]]


def plan_for_each_card(
    settings: Settings, frontend: Frontend, plan: Plan
) -> tuple[list[Survey], list[KernelPlan]]:
    first, is_imported = Gpu(_cards(settings, settings.archs[0], None)[0]), False
    try:
        is_imported = bool(frontend.call(first, "survey"))
        if not frontend.asked:
            survey, plans = plan(settings, first)
            if not frontend.asked:
                return [survey], plans
    except ConfigError:
        real = None if is_imported else frontend.real_card()
        if not (frontend.asked or real and real.arch in settings.archs):
            raise
    real, surveys, plans = frontend.real_card(), list[Survey](), list[KernelPlan]()
    for arch in settings.archs:
        rows = ((table, table.rows() or [table.base]) for table in settings.tables)
        tables = (t for t, own in rows if any(arch in (row.archs or [arch]) for row in own))
        alone = replace(settings, archs=(arch,), tables=tuple(tables))
        if any(map(Table.rows, alone.tables)) or not any(map(Table.rows, settings.tables)):
            for survey, found in _plans_for_arch(alone, frontend, plan, real):
                surveys.append(survey)
                plans += found
    plans = merged(plans)
    sizes = [size for plan in plans for size in plan.rows]
    Limit(settings, sizes).check(sum(plan.counted for plan in plans))
    return surveys, plans


def _plans_for_arch(
    settings: Settings, frontend: Frontend, plan: Plan, real: Card | None
) -> Iterator[tuple[Survey, list[KernelPlan]]]:
    first, *others = _cards(settings, settings.archs[0], real)
    gpu = Gpu(first)
    try:
        survey, plans = plan(settings, gpu)
    except ConfigError:
        if not (real and real.arch == first.arch):
            raise
        first, others, gpu = real, [], Gpu(real, real=True)  # the imports need a real card
        survey, plans = plan(settings, gpu)
    # What an import asks of a real card cannot be seen.
    asked = {"multiprocessors"} if gpu.real else frontend.asked - {"arch"}
    free = _same_on_every_card(plans, first, asked, frontend)
    yield survey, [p if p.name in free else for_card(p, first.figures(asked)) for p in plans]

    cards = {card.figures(asked): card for card in others if len(free) < len(plans)}
    for figures, card in cards.items():
        if figures != first.figures(asked):
            survey, plans = plan(settings, Gpu(card))
            yield survey, [for_card(p, figures) for p in plans if p.name not in free]


def _cards(settings: Settings, arch: str, real: Card | None) -> list[Card]:
    """The cards of this arch to build for.

    If none is listed or was recorded, that is this machine's card, or else the arch's usual one.
    """
    listed = [card for card in settings.cards if card.arch == arch]
    return listed or [real if real and real.arch == arch else usual_card(arch)]


def _same_on_every_card(
    plans: Sequence[KernelPlan], card: Card, asked: Set[str], frontend: Frontend
) -> set[str]:
    """The plain kernels that keep their fingerprint on each known card of the arch, and on a tiny
    and a huge one."""
    if not asked:
        return {plan.name for plan in plans}
    same = {plan.name: plan.listed.info for plan in plans if plan.listed.info.plain}
    extremes = (
        Card("tiny", card.arch, 3, 3 << 10, 3),
        Card("huge", card.arch, 1009, 1009 << 10, 1009),
    )
    others = {c.figures(asked): c for c in (*extremes, *CARDS.values()) if c.arch == card.arch}
    others.pop(card.figures(asked), None)
    for other in others.values():
        imported = False
        with suppress(ConfigError):  # on such a card the library does not run at all
            imported = bool(same and frontend.call(Gpu(other), "survey"))
        if imported:
            same = {n: info for n, info in same.items() if _is_alike(info, Gpu(other), frontend)}
    return {*same}


def _is_alike(info: KernelInfo, gpu: Gpu, frontend: Frontend) -> bool:
    with suppress(ConfigError):
        other: KernelInfo = frontend.call(gpu, "describe", info.source.recipe)
        return other.plain and (other.fingerprint, other.hints) == (info.fingerprint, info.hints)
    return False
