"""Calls and the front end's answers go in, and each arch's variants come out."""

from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import replace
from typing import NamedTuple

from tilebuild.builder.frontend.messages import KernelInfo
from tilebuild.builder.plan.guesses import guessed_needs
from tilebuild.builder.plan.points import Calls, Point, Wanted
from tilebuild.builder.plan.priority import Planned, prioritized
from tilebuild.bundle.hints import hints_for
from tilebuild.bundle.model import Hints, Kind, Scalar
from tilebuild.bundle.symbols import symbol_of
from tilebuild.cutile.model import Signature
from tilebuild.needs.need import Alignment, Need, need_of
from tilebuild.needs.roles import roles_of
from tilebuild.needs.ways import Way
from tilebuild.spec import rungs as ladder
from tilebuild.spec.model import with_arrays

WayOf = Mapping[Wanted, Way]


class Answers(NamedTuple):
    """What the front end said of a kernel's calls."""

    ways: WayOf  # with all lifted that can be, if the kernel is generalized
    pinned: WayOf = {}  # with each integer kept that has one value in all calls


class _Draft(NamedTuple):
    """A point on some rungs."""

    kind: Kind
    point: Point
    rungs: Sequence[str] | None  # None for the default ladder
    way: Way
    is_optional: bool = False


def plan(
    info: KernelInfo,
    calls: Calls,
    answers: Answers,
    generalize: bool,
    swept: bool,
    optional_rungs: bool = True,
) -> dict[str, dict[str, Planned]]:
    """By arch and symbol."""
    drafts: dict[tuple[_Draft, bool], set[str]] = {}
    for call, draft in _general(answers, swept) if generalize else _as_they_are(answers.ways):
        drafts.setdefault((draft, call.candidate), set()).update(calls[call])
    orders: dict[Point, int] = {}
    by_arch: dict[str, dict[str, Planned]] = {}
    for (draft, candidate), archs in drafts.items():
        order = orders.setdefault(draft.point, len(orders))
        for hints, own in _by_hints(info, draft.point, archs).items():
            for variant in _on_rungs(info, draft, hints, optional_rungs):
                for arch in own:
                    found = replace(variant, order=order, candidate=candidate)
                    add(by_arch.setdefault(arch, {}), found)
    return {arch: prioritized(variants) for arch, variants in by_arch.items()}


def _as_they_are(ways: WayOf) -> Iterator[tuple[Wanted, _Draft]]:
    for call, way in ways.items():
        if call.point.recorded:
            yield call, _Draft(Kind.EXACT, call.point, (ladder.SEEN,), way)
        yield call, _Draft(Kind.LISTED, call.point, call.layouts, way)


def _general(answers: Answers, swept: bool) -> Iterator[tuple[Wanted, _Draft]]:
    """A variant for each need, and fallbacks for each family."""
    needs = {call: need_of(call.point.specs, way) for call, way in answers.ways.items()}
    for call, way in answers.pinned.items():
        yield call, _for_need(call, need_of(call.point.specs, way), way)._replace(is_optional=True)
    for call, way in answers.ways.items():
        yield call, _for_need(call, needs[call], way)
        family = needs[call].family
        plain = _for_need(call, Need(family, Alignment(tuple(ladder.arrays_in(family.specs)))), way)
        if call.point.recorded:
            rungs: tuple[str, ...] = (*(call.layouts or ()), "strided")
            if swept and call.layouts:  # it has shown what is needed, and they only add a fallback
                rungs = tuple(name for name in call.layouts[-1:] if ladder.rung_named(name).slow)
            yield call, plain._replace(kind=Kind.ANY_LAYOUT, rungs=rungs, is_optional=True)
        else:
            yield call, plain._replace(rungs=call.layouts)
    for call, need in () if swept else guessed_needs(needs, answers.ways):
        yield call, _for_need(call, need, answers.ways[call])._replace(is_optional=True)


def _for_need(call: Wanted, need: Need, way: Way) -> _Draft:
    """A row that was not recorded says nothing of its arrays, so it gets its best layout."""
    recorded, lifting = call.point.recorded, way.trace.lifting
    specs = [*with_arrays(need.family.specs, need.alignment.arrays if recorded else ())]
    for position, divisor in need.alignment.divisors:
        values = way.trace.ranges[position]._replace(divisor=divisor)
        specs[position] = Scalar("int32", values)
    kind = Kind.GENERAL if lifting or recorded else Kind.LISTED
    if need.loops:
        kind = Kind.SINGLE_PASS if need.loops[0].low is None else Kind.FIXED_LOOP
    lifting = lifting and lifting._replace(loops=need.loops)
    point = replace(call.point, specs=tuple(specs), lifting=lifting)
    return _Draft(kind, point, (call.best_rung,), way, is_optional=bool(need.loops))


def _by_hints(info: KernelInfo, point: Point, archs: Set[str]) -> dict[Hints, list[str]]:
    found: dict[Hints, list[str]] = {}
    for arch in archs:
        found.setdefault(hints_for(arch, {**info.hints, **dict(point.hints)}), []).append(arch)
    return found


def _on_rungs(
    info: KernelInfo, draft: _Draft, hints: Hints, optional_rungs: bool
) -> Iterator[Planned]:
    kind, point, names, way, is_optional = draft
    by_use = roles_of(point.specs, way.use)
    roles = by_use if names is None else None
    if names is None:
        names = ladder.DEFAULT_LADDER if optional_rungs else ladder.required(ladder.DEFAULT_LADDER)
    # Only the code for one very call is the JIT's. All other code is padded with zeros.
    jit_padding = (
        kind is Kind.EXACT and not point.runtime and bool(way.use and way.use.undetermined)
    )
    for name in ladder.rungs_for(point.specs, names, roles):
        params = ladder.on_rung(point.specs, name, roles)
        symbol = symbol_of(info.name, params, hints, jit_padding, point.lifting)
        looping = None
        if point.lifting and point.lifting.loops:
            plainer = replace(point, lifting=point.lifting._replace(loops=()))
            instead = _Draft(Kind.GENERAL, plainer, (name,), way)
            [looping] = _on_rungs(info, instead, hints, optional_rungs)
        yield Planned(
            kind=kind,
            source=info.source,
            signature=Signature(symbol, params, jit_padding, point.lifting),
            hints=hints,
            layout=name,
            position=ladder.position(point.specs, name, by_use),
            point=point,
            is_optional=is_optional or ladder.rung_named(name).optional,
            instead=looping,
        )


def add(variants: dict[str, Planned], new: Planned) -> None:
    """Variants that come out alike are built once, under the name of the better rung."""
    old = variants.setdefault(new.signature.symbol, new)
    if old is not new:
        better = min(old, new, key=lambda v: (v.position, v.layout != ladder.SEEN))
        variants[new.signature.symbol] = replace(
            better,
            candidate=old.candidate and new.candidate,
            is_optional=old.is_optional and new.is_optional,
        )


def without(variants: Mapping[str, Planned], failed: Set[str]) -> dict[str, Planned]:
    """The variants but for some that do not compile. One whose shortened loops fail gives way to
    the same variant with its loops."""
    left = {symbol: v for symbol, v in variants.items() if symbol not in failed}
    for variant in (v for symbol, v in variants.items() if symbol in failed):
        if (other := variant.instead) and other.signature.symbol not in failed:
            add(left, with_loops(variant))
    return prioritized(left)


def with_loops(variant: Planned) -> Planned:
    """The same variant, but that its loops are not shortened."""
    other = variant.instead or variant
    return replace(other, order=variant.order, candidate=variant.candidate, step=variant.step)
