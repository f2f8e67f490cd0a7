"""The pure planner, with made-up answers in the front end's stead. Nothing is compiled."""

from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tilebuild
from standin import Array
from tilebuild.builder.plan.budget import Budget
from tilebuild.builder.plan.families import families_of
from tilebuild.builder.plan.planner import Answers, plan
from tilebuild.builder.plan.points import Point, Wanted
from tilebuild.bundle import checks
from tilebuild.bundle.expressions import Argument, Lifting, Operation
from tilebuild.bundle.identity import KernelId
from tilebuild.bundle.model import Annotation, Kind, Lifted, Variant
from tilebuild.cutile.model import Access, Trace, Use
from tilebuild.runtime import programs
from tilebuild.runtime.choice import Shipped
from tilebuild.runtime.dispatch import Dispatcher
from tilebuild.spec.observed import observe

NAMES = "x", "N", "STEP", "TILE"
INFO = SimpleNamespace(
    name=KernelId("m:k"),
    parameters={name: Annotation(constant=name != "x") for name in NAMES},
    hints={},
)
USE = Use((Access((4, 16), 0),), undetermined=True, atomics=False)
RANGES = {1: Lifted(0, 5000), 2: Lifted(1)}
N, STEP = Argument(1, "int"), Argument(2, "int")
ADDRESSING, LOOP, PERSISTENT = frozenset([1]), (N,), (Operation("sub", (N, STEP)),)
quick = settings(max_examples=60, deadline=None, derandomize=True, database=None)


@st.composite
def calls(draw):
    shape = draw(st.tuples(st.sampled_from([0, 1, 3, 16]), st.sampled_from([1, 7, 8, 32, 64])))
    strides = draw(st.sampled_from([None, None, (1, 64), (72, 1), (65, 1), (0, 1)]))
    x = Array(shape, "float16", strides, offset=draw(st.sampled_from([0, 0, 0, 1])))
    n = draw(st.sampled_from([1, 5, 48, 64, 100, 4096]) | st.integers(0, 5000))
    return x, n, draw(st.sampled_from([1, 64, 132])), draw(st.sampled_from([16, 32]))


def read(args):
    return Dispatcher(INFO.name, INFO.parameters, [], {}).read(0, None, args)


def variants_for(made, recorded=True, generalize=True, **found):
    """`found` has what the front end says of the lifted constants, such as which set a loop."""

    def answer(point, wanted):
        ranges = {position: RANGES[position] for position in RANGES.keys() & wanted}
        lifting = Lifting(tuple((position, point.specs[position]) for position in ranges), (), ())
        facts = found if len(ranges) == len(RANGES) else {}
        return Trace(ranges, lifting, used=frozenset(ranges), **facts) if ranges else Trace()

    def lift(questions):
        return {question: answer(*question) for question in questions}

    wanted = {}
    for args in made:
        specs = dict(observe(read(args), INFO.parameters, {}).params)
        point = Point(tuple(map(specs.get, NAMES)), (), frozenset(), recorded)
        wanted[Wanted(point, None, False)] = {"sm_90"}
    families = [*families_of(INFO, [*wanted], lift, Budget())] if generalize else None
    planned = plan(INFO, wanted, Answers({call.point: USE for call in wanted}, families))["sm_90"]
    return [
        Variant(
            kind=v.kind,
            params=v.signature.params,
            hints=v.hints,
            layout=v.layout,
            priority=v.priority,
            order=v.order,
            symbol=symbol,
            fatbin=None,
            resources=None,
            jit_padding=v.signature.jit_padding,
            lifting=v.signature.lifting,
        )
        for symbol, v in planned.items()
    ]


class Planned(Dispatcher):
    """Chooses among planned variants, and counts the choices that the C table did not remember."""

    def __init__(self, variants):
        found = [check for variant in variants for check in checks.checks_of(variant)]
        watched = [checks.watched_by(c for c in found if c.path[0] == i) for i in range(len(NAMES))]
        entry = SimpleNamespace(watched=watched, selectors=(), classes={}, any_hints=False)
        bundle = SimpleNamespace(candidates=lambda *_: variants)
        super().__init__(INFO.name, INFO.parameters, [Shipped(bundle, entry)], {})
        self.kernel, self.choices = SimpleNamespace(_tilebuild=self.binding([], [])), 0

    def choice(self, args):
        best = self.best(self.read(0, None, args), "sm_90")
        return best and best[1]

    def resolve(self, reading, kernel):
        self.choices += 1
        self.best(call := self.decode(reading, kernel), "sm_90")
        return 0, False, (1, 1, 1), *programs.recipe(None, call, {})

    def jit(self, *launch):
        pass


FACTS = st.fixed_dictionaries(
    {},
    optional={
        "addressing": st.just(ADDRESSING),
        "loop_lengths": st.just(LOOP),
        "loop_excesses": st.just(PERSISTENT),
    },
)


@quick
@given(st.lists(calls(), min_size=1, max_size=14), st.booleans(), st.booleans(), FACTS)
def test_every_call_that_went_in_has_a_valid_variant(made, recorded, generalize, found):
    variants = variants_for(made, recorded, generalize, **found)
    assert sorted(variant.priority for variant in variants) == [*range(len(variants))]
    assert all(map(Planned(variants).choice, made))


@quick
@given(st.lists(calls(), min_size=2, max_size=14), FACTS, st.lists(calls(), min_size=4, max_size=8))
def test_two_calls_that_find_one_entry_get_one_choice(made, found, others):
    kernel = Planned(variants_for(made, **found))
    for first in *made[:3], *others:
        nearby = [(first[0], first[1] + n, *first[2:]) for n in (0, -1, 1, 16, 5000)]
        for second in *nearby, *others:
            kernel.table.clear()
            tilebuild.launch(0, (1,), kernel.kernel, first)
            before = kernel.choices
            tilebuild.launch(0, (1,), kernel.kernel, second)
            assert kernel.choices > before or kernel.choice(first) == kernel.choice(second)
            assert kernel.choices == before or second != first


ROUND, ODD = Array((16, 64), "float16"), Array((16, 63), "float16")


def test_calls_with_rounder_arrays_and_constants_get_a_variant_that_knows_it():
    made = [(ROUND, 64, 1, 16), (ROUND, 96, 2, 16), (ODD, 33, 1, 16)]
    kernel = Planned(variants_for(made, addressing=ADDRESSING))
    better = kernel.choice((ROUND, 48, 1, 16))
    assert (better.kind, better.params[1].lifted.divisor) == (Kind.BETTER_ALIGNED, 8)
    assert better.params[0].shape[1].divisor == 16
    assert kernel.choice((ROUND, 50, 1, 16)).kind == Kind.GENERAL
    assert kernel.choice((ODD, 48, 1, 16)).kind == Kind.GENERAL
    broadcast = Array((16, 64), "float16", (0, 1))
    assert kernel.choice((broadcast, 48, 1, 16)).kind == Kind.ANY_LAYOUT
    assert kernel.choice(made[0]).kind == Kind.EXACT


@pytest.mark.parametrize(("lengths", "kind"), [(4, Kind.FIXED_LOOP), (5, Kind.GENERAL)])
def test_a_loop_of_few_lengths_gets_a_variant_for_each(lengths, kind):
    made = [(ROUND, n + 1, step, 16) for n in range(lengths) for step in (1, 2, 3)]
    kernel = Planned(variants_for(made, loop_lengths=LOOP))
    assert kernel.choice((ROUND, 3, 77, 16)).kind == kind
    assert kernel.choice((ROUND, 2, 77, 16)).kind == Kind.FIXED_LOOP  # a short one always does
    assert kernel.choice((ROUND, 99, 77, 16)).kind == Kind.GENERAL


def test_a_persistent_loop_that_ran_once_gets_a_single_pass():
    made = [(ROUND, 4, 8, 16), (ROUND, 100, 9, 16)]
    kernel = Planned(variants_for(made, loop_excesses=PERSISTENT))
    kinds = [kernel.choice((ROUND, n, 50, 16)).kind for n in (49, 50, 51)]
    assert kinds == [Kind.SINGLE_PASS, Kind.SINGLE_PASS, Kind.GENERAL]


def test_one_odd_size_leaves_the_variant_that_knows_a_divisor():
    kernel = Planned(
        variants_for([(ROUND, 768, 1, 16), (ROUND, 1001, 2, 16)], addressing=ADDRESSING)
    )
    assert [kernel.choice((ROUND, n, 3, 16)).params[1].lifted.divisor for n in (1024, 1023)] == [
        8,
        1,
    ]


def test_a_constant_with_one_value_is_lifted_behind_the_variant_that_keeps_it():
    kernel = Planned(variants_for([(ROUND, 5, 132, 16), (ROUND, 6, 132, 16)]))
    kept, lifted = (kernel.choice((ROUND, 7, step, 16)).params[2] for step in (132, 114))
    assert kept.text == "132" and lifted.lifted == RANGES[2]


def test_a_ninth_call_leaves_eight_exact_variants_for_the_smallest_calls():
    variants = variants_for([(ROUND, n, 1, 16) for n in range(30, 0, -1)])
    assert sorted(v.params[1].value() for v in variants if v.kind == Kind.EXACT) == [*range(1, 9)]
