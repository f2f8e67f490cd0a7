"""Calls and the front end's answers go in, and each arch's variants come out."""

from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple

from tilebuild.builder.frontend.messages import KernelInfo
from tilebuild.builder.plan import kinds
from tilebuild.builder.plan.basis import Alignments, Basis, basis_of
from tilebuild.builder.plan.budget import Budget
from tilebuild.builder.plan.families import Family, numbers_in
from tilebuild.builder.plan.points import Calls, Point, Wanted
from tilebuild.builder.plan.priority import Planned, prioritized
from tilebuild.builder.plan.roles import roles_of
from tilebuild.bundle.hints import hints_for
from tilebuild.bundle.model import Hints
from tilebuild.bundle.symbols import symbol_of
from tilebuild.cutile.model import Signature, Use
from tilebuild.spec import rungs as ladder


@dataclass(frozen=True)
class Answers:
    """What the front end said about a kernel's calls."""

    uses: Mapping[Point, Use | None]  # by each point without its hints
    families: Sequence[Family] | None  # None unless the kernel is generalized
    budget: Budget = Budget()  # noqa: RUF009 (it is a tuple)


class _Source(NamedTuple):
    """The calls that a draft stands for."""

    use: Use | None
    candidate: bool
    archs: Set[str]


def plan(
    info: KernelInfo, calls: Calls, answers: Answers, optional_rungs: bool = True
) -> dict[str, dict[str, Planned]]:
    """By arch and symbol."""
    orders: dict[Point, int] = {}
    by_arch: dict[str, dict[str, Planned]] = {}
    for draft, source in _drafts(info, calls, answers):
        order = orders.setdefault(draft.point, len(orders))
        rungs = [*_on_rungs(draft, source, order, optional_rungs)]
        made: dict[Hints, list[Planned]] = {}
        for arch in source.archs:
            hints = hints_for(arch, {**info.hints, **dict(draft.point.hints)})
            if hints not in made:
                made[hints] = [_with_hints(info, rung, hints) for rung in rungs]
            for variant in made[hints]:
                _add(by_arch.setdefault(arch, {}), variant)
    return {arch: prioritized(variants) for arch, variants in by_arch.items()}


def _drafts(
    info: KernelInfo, calls: Calls, answers: Answers
) -> Iterator[tuple[kinds.Draft, _Source]]:
    def source_of(members: Sequence[Wanted], like: Wanted) -> _Source:
        archs = set[str]().union(*(calls[call] for call in members))
        use = answers.uses.get(like.point.unhinted())
        return _Source(use, all(call.candidate for call in members), archs)

    if answers.families is None:
        for call in calls:
            drafts = *kinds.exact(call), *kinds.listed(call)
            yield from ((draft, source_of([call], call)) for draft in drafts)
        return
    alignments, budget = Alignments([*calls]), answers.budget
    sources = [source_of(family.calls, family.calls[0]) for family in answers.families]
    bases = [
        basis_of(f, alignments, s.use, budget.swept)
        for f, s in zip(answers.families, sources, strict=True)
    ]
    for call, first in _gaining_most(calls, bases, budget.exact).items():
        drafts = *kinds.exact(call), *kinds.listed_once(call)
        yield from ((draft, source_of([call], first)) for draft in drafts)
    is_lean = budget.is_lean(sum(not family.has_reserve for family in answers.families))
    usual = kinds.general, *[kinds.any_layout] * (not is_lean), kinds.better_aligned
    for basis, source in zip(bases, sources, strict=True):
        for generate in *usual, kinds.fixed_loop, kinds.single_pass:
            yield from ((draft, source) for draft in generate(basis))


def _gaining_most(calls: Calls, bases: Sequence[Basis], count: int) -> dict[Wanted, Wanted]:
    """The calls that general variants serve worst, each with the first call of its family.

    Such a call has a rare alignment, or a loop that the JIT would drop, or is so small that any
    extra arithmetic shows in its time.
    """
    serving = {
        call: basis for basis in bases if not basis.family.is_reserve for call in basis.needs
    }

    def loss(call: Wanted) -> tuple[bool, bool, bool, float]:
        basis, numbers = serving[call], numbers_in(call)
        trace = basis.family.trace
        loop_stays = bool(trace.loop_lengths) and not basis.needs[call].passes
        size = sum(abs(numbers[position] or 0) for position in trace.used)
        return call in basis.unmet, loop_stays, bool(trace.used), -size

    points = {call.point: None for call in sorted(calls, key=loss, reverse=True)}
    chosen = {*islice(points, count)}
    return {call: serving[call].first for call in calls if call.point in chosen}


def _on_rungs(
    draft: kinds.Draft, source: _Source, order: int, optional_rungs: bool
) -> Iterator[Planned]:
    """The draft's variant on each of its rungs. Hints, symbols and priorities are added later."""
    kind, point, names = draft
    by_use = roles_of(point.specs, source.use)
    roles = by_use if names is None else None
    if names is None:
        names = ladder.DEFAULT_LADDER if optional_rungs else ladder.required(ladder.DEFAULT_LADDER)
    for name in ladder.rungs_for(point.specs, names, roles):
        # Code that takes a constant at run time is not the JIT's, so it is padded with zeros.
        is_jits = name == ladder.SEEN and not (point.runtime or point.lifting)
        jit_padding = is_jits and bool(source.use and source.use.undetermined)
        signature = Signature(
            "", ladder.on_rung(point.specs, name, roles), jit_padding, point.lifting
        )
        position = ladder.position(point.specs, name, by_use)
        yield Planned(kind, signature, (), name, position, order, point, source.candidate)


def _with_hints(info: KernelInfo, variant: Planned, hints: Hints) -> Planned:
    signature = variant.signature
    symbol = symbol_of(info.name, signature.params, hints, signature.jit_padding, signature.lifting)
    return replace(variant, signature=signature._replace(symbol=symbol), hints=hints)


def _add(variants: dict[str, Planned], new: Planned) -> None:
    """Variants that come out alike are built once, under the name of the better rung."""
    old = variants.setdefault(new.signature.symbol, new)
    if old is not new:
        better = new if new.position < old.position else old
        variants[new.signature.symbol] = replace(better, candidate=old.candidate and new.candidate)
