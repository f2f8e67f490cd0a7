"""Calls and the front end's answers go in, and each arch's variants come out."""

from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from typing import NamedTuple

from tilebuild.builder.frontend.messages import KernelInfo
from tilebuild.builder.plan import kinds
from tilebuild.builder.plan.families import Family
from tilebuild.builder.plan.points import Calls, Point, Wanted
from tilebuild.builder.plan.priority import Planned, prioritized
from tilebuild.builder.plan.roles import roles_of
from tilebuild.bundle.hints import hints_for
from tilebuild.bundle.model import Hints
from tilebuild.bundle.symbols import symbol_of
from tilebuild.cutile.model import Signature, Use
from tilebuild.spec import rungs as ladder

_FEW_CALLS = 8  # up to this many keep their own variants beside the general ones


@dataclass(frozen=True)
class Answers:
    """What the front end said about a kernel's calls."""

    uses: Mapping[Point, Use | None]  # by each point without its hints
    families: Sequence[Family] | None  # None unless the kernel is generalized


class _Source(NamedTuple):
    """The calls that a draft stands for."""

    use: Use | None
    candidate: bool
    archs: Set[str]


def own_calls(calls: Calls, families: Sequence[Family] | None) -> list[Wanted]:
    """Those that get variants with their own constants."""
    is_few = families is None or len({call.point for call in calls}) <= _FEW_CALLS
    return [*calls] if is_few else []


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
    def source_of(members: Sequence[Wanted]) -> _Source:
        use = answers.uses.get(members[0].point.unhinted())
        archs = set[str]().union(*(calls[call] for call in members))
        return _Source(use, all(call.candidate for call in members), archs)

    for call in own_calls(calls, answers.families):
        # A recorded call's other layouts are left to the general variants, where there are any.
        is_covered = answers.families is not None and call.point.recorded
        drafts = *kinds.exact(call), *(() if is_covered else kinds.listed(call))
        yield from ((draft, source_of([call])) for draft in drafts)
    for family in answers.families or ():
        source = source_of(family.calls)
        basis = kinds.basis_of(info, family, [*calls], source.use)
        usual = kinds.general, kinds.any_layout, kinds.better_aligned
        for generate in *([kinds.fixed_loop] if family.fixes_loops else usual), kinds.single_pass:
            yield from ((draft, source) for draft in generate(basis))


def _on_rungs(
    draft: kinds.Draft, source: _Source, order: int, optional_rungs: bool
) -> Iterator[Planned]:
    """As yet without hints, a symbol or a priority."""
    kind, point, names = draft
    by_use = roles_of(point.specs, source.use)
    roles = by_use if names is None else None
    if names is None:
        names = ladder.DEFAULT_LADDER if optional_rungs else ladder.required(ladder.DEFAULT_LADDER)
    for name in ladder.rungs_for(point.specs, names, roles):
        # Code that takes a constant at run time is not the JIT's, so it is padded with zeros.
        is_jits = name == ladder.SEEN and not point.runtime
        jit_padding = is_jits and bool(source.use and source.use.undetermined)
        signature = Signature("", ladder.on_rung(point.specs, name, roles), jit_padding)
        position = ladder.position(point.specs, name, by_use)
        yield Planned(kind, signature, (), name, position, order, point, source.candidate)


def _with_hints(info: KernelInfo, variant: Planned, hints: Hints) -> Planned:
    signature = variant.signature
    symbol = symbol_of(info.name, signature.params, hints, signature.jit_padding)
    return replace(variant, signature=signature._replace(symbol=symbol), hints=hints)


def _add(variants: dict[str, Planned], new: Planned) -> None:
    """Variants that come out alike are built once, under the name of the better rung."""
    old = variants.setdefault(new.signature.symbol, new)
    if old is not new:
        better = new if new.position < old.position else old
        variants[new.signature.symbol] = replace(better, candidate=old.candidate and new.candidate)
