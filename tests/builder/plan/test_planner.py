"""The pure planner, with made-up answers in the front end's stead. Nothing is compiled."""

from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tilebuild
from standin import Array
from tilebuild.builder.compile.batches import batches_of
from tilebuild.builder.frontend.messages import Source
from tilebuild.builder.plan.planner import plan
from tilebuild.builder.plan.points import Point, Wanted
from tilebuild.builder.plan.probing import Prober
from tilebuild.builder.plan.serving import served
from tilebuild.bundle import checks
from tilebuild.bundle.expressions import Argument, Lifting, Operation
from tilebuild.bundle.identity import KernelId
from tilebuild.bundle.model import Annotation, Kind, Lifted, Variant
from tilebuild.cutile.model import Access, Trace, Use
from tilebuild.needs.ways import Way
from tilebuild.runtime import programs
from tilebuild.runtime.choice import Shipped
from tilebuild.runtime.dispatch import Dispatcher
from tilebuild.spec.observed import observe

NAMES = "x", "N", "STEP", "TILE", "y", "side"
INFO = SimpleNamespace(
    name=KernelId("m:k"),
    parameters={name: Annotation(constant=name.isupper()) for name in NAMES},
    hints={},
    source=Source(None, None, None, (), ()),
    multiplies_matrices=False,
)
USE = Use((Access((4, 16), 0), Access((16,), 0), Access((0,), 1)), undetermined=True, atomics=False)
RANGES = {1: Lifted(0, 5000), 2: Lifted(1)}
N, STEP = Argument(1, "int"), Argument(2, "int")
ADDRESSING, LOOP, PERSISTENT = frozenset([1]), (N,), (Operation("sub", (N, STEP)),)
quick = settings(max_examples=40, deadline=None, derandomize=True, database=None)


def vectors():
    sizes, offsets = st.sampled_from([64, 72, 65]), st.sampled_from([0, 0, 1])
    return st.builds(lambda size, offset: Array(size, "float16", offset=offset), sizes, offsets)


@st.composite
def calls(draw, rows=(0, 1, 3, 16), columns=(1, 7, 8, 32, 64)):
    shape = draw(st.tuples(st.sampled_from(rows), st.sampled_from(columns)))
    strides = draw(st.sampled_from([None, None, (1, 64), (72, 1), (65, 1), (0, 1)]))
    x = Array(shape, "float16", strides, offset=draw(st.sampled_from([0, 0, 0, 1])))
    n = draw(st.sampled_from([1, 2, 5, 48, 64, 100, 4096]) | st.integers(0, 5000))
    step, tile = draw(st.sampled_from([1, 64, 132])), draw(st.sampled_from([16, 32]))
    return x, n, step, tile, draw(vectors()), draw(vectors())


def read(args):
    return Dispatcher(INFO.name, INFO.parameters, [], {}).read(0, None, args)


def planned_for(made, recorded=True, generalize=True, swept=False, **found):
    """`found` has what the front end says of the lifted constants, such as which set a loop."""

    def answer(method, source, params, wanted, target):
        ranges = {position: RANGES[position] for position in RANGES.keys() & {*wanted}}
        lifting = Lifting(tuple((position, params[position]) for position in ranges), (), ())
        facts = found if len(ranges) == len(RANGES) else {}
        trace = Trace(ranges, lifting, used=frozenset(ranges), **facts) if ranges else Trace()
        return Way(trace, USE)

    wanted = {}
    for args in made:
        specs = dict(observe(read(args), INFO.parameters, {}).params)
        point = Point(tuple(map(specs.get, NAMES)), (), frozenset(), recorded)
        wanted[Wanted(point, None, False)] = {"sm_90"}
    children = SimpleNamespace(check=int, cancel=int)
    prober = Prober(SimpleNamespace(ask=answer), children, 1, None, None)
    answers = prober.answers(SimpleNamespace(info=INFO, generalize=generalize), [*wanted])
    return plan(INFO, wanted, answers, generalize, swept)["sm_90"], [*wanted]


def as_built(planned):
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
            side_arrays=(2,),
            jit_padding=v.signature.jit_padding,
            lifting=v.signature.lifting,
        )
        for symbol, v in planned.items()
    ]


def variants_for(*args, **options):
    return as_built(planned_for(*args, **options)[0])


class Planned(Dispatcher):
    """Chooses among planned variants, and counts the choices that the C table did not remember."""

    def __init__(self, variants):
        found = [check for variant in variants for check in checks.checks_of(variant)]
        watched = [checks.watched_by(c for c in found if c.path[0] == i) for i in range(len(NAMES))]
        entry = SimpleNamespace(
            watched=watched, selectors=(), classes={}, any_hints=False, reads_strides=False
        )
        bundle = SimpleNamespace(candidates=lambda *_: variants)
        super().__init__(INFO.name, INFO.parameters, [Shipped(bundle, entry)], {})
        self.kernel, self.choices = SimpleNamespace(_tilebuild=self.binding([], [])), 0

    def choice(self, args):
        best = self.best(self.read(0, None, args), "sm_90")
        return best and best[1]

    def is_slow(self, args):
        call = self.read(0, None, args)
        return self.why_slow(call, "sm_90", *self.best(call, "sm_90"))

    def resolve(self, reading, kernel):
        self.choices += 1
        self.best(call := self.decode(reading, kernel), "sm_90")
        return 0, False, True, (1, 1, 1), *programs.recipe(None, call, {})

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
@given(st.lists(calls(), min_size=1, max_size=14), *[st.booleans()] * 3, FACTS)
def test_every_call_is_served_and_no_recorded_one_slowly(made, recorded, generalize, swept, found):
    planned, wanted = planned_for(made, recorded, generalize, swept, **found)
    kernel = Planned(variants := as_built(planned))
    assert sorted(variant.priority for variant in variants) == [*range(len(variants))]
    assert all(map(kernel.choice, made))
    assert not (recorded and any(map(kernel.is_slow, made)))
    assert all(next(found.variants, None) for found in served(INFO, wanted, variants, "sm_90"))


# Every stride of these addresses something, and N and STEP each take two values at least.
WHOLE = calls(rows=(3, 16), columns=(7, 8, 32, 64))
ROUND, ODD, VECTOR = Array((16, 64), "float16"), Array((16, 63), "float16"), Array(64, "float16")
VARIED = st.lists(WHOLE, max_size=16).map(
    lambda made: [*made, (ROUND, 8, 3, 16, VECTOR, VECTOR), (ROUND, 16, 4, 16, VECTOR, VECTOR)]
)


def is_transposed(x):
    return (x.__cuda_array_interface__["strides"] or [0])[0] == 2


def need_by_hand(args, found):
    """What the JIT would know of the call, from the arrays' own numbers."""
    _, n, step, tile, *_ = args

    def known(array):
        given = array.__cuda_array_interface__
        shape = given["shape"]
        strides = [s // 2 for s in given["strides"]] if given["strides"] else [*shape[1:], 1]
        extent = shape[strides.index(1)]
        kinds = tuple("one" if s == 1 else s % 8 == 0 for s in strides)
        return given["data"][0] % 16, 0 in strides, kinds, extent % 8 == 0, extent % 16 == 0

    divisor = (n % 4 == 0, n % 8 == 0) if "addressing" in found else ()
    passes = n if "loop_lengths" in found and n in (1, 2) else None
    return (
        tile,
        known(args[0]),
        known(args[4]),
        divisor,
        passes,
        "loop_excesses" in found and n <= step,
    )


@quick
@given(VARIED, FACTS)
def test_a_sweep_gets_one_variant_for_each_need_and_a_fallback_for_each_family(made, found):
    kernel = Planned(variants := variants_for(made, swept=True, **found))
    pairs = {(need_by_hand(args, found), kernel.choice(args).symbol) for args in made}
    assert len(pairs) == len({need for need, _ in pairs}) == len({symbol for _, symbol in pairs})
    assert len(variants) == len(pairs) + len({args[3] for args in made})


@quick
@given(VARIED, calls(), st.booleans(), FACTS)
def test_a_family_serves_any_arrays_and_values(made, other, swept, found):
    kernel = Planned(variants_for(made, swept=swept, **found))
    assert kernel.choice((*other[:3], made[0][3], *other[4:]))


@quick
@given(VARIED, FACTS)
def test_without_a_sweep_each_family_gets_the_alignments_of_the_others(made, found):
    kernel = Planned(variants_for(made, **found))
    for x, n, _, _, *vectors in made:
        for tile in {args[3] for args in made if is_transposed(args[0]) == is_transposed(x)}:
            assert not kernel.is_slow((x, n % 96 + 96, 2, tile, *vectors))


def batches_for(made):
    variants = {"sm_90": planned_for(made, swept=True, addressing=ADDRESSING)[0]}
    batches = batches_of(SimpleNamespace(listed=SimpleNamespace(info=INFO), variants=variants))
    return {tuple(s.symbol for s in batch.signatures) for batch in batches}


@quick
@given(VARIED, WHOLE, st.sampled_from([16, 64]))
def test_a_new_row_disturbs_one_batch_at_most(made, new, tile):
    before, after = batches_for(made), batches_for([(*new[:3], tile, *new[4:]), *made])
    assert len(before - after) <= 1 and max(map(len, after)) <= 8


def test_the_check_of_rows_notices_a_missing_and_a_slow_variant():
    planned, wanted = planned_for([call(ROUND, 64), call(ODD, 96, 2, 32)], swept=True)
    left = [v for v in as_built(planned) if v.kind == Kind.ANY_LAYOUT and v.params[3].text == "16"]
    slow, missed = served(INFO, wanted, left, "sm_90")
    assert any(checks.shortfalls(next(slow.variants), slow.call)) and not [*missed.variants]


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


def call(x, n, step=1, tile=16):
    return x, n, step, tile, VECTOR, VECTOR


def test_calls_with_rounder_arrays_and_constants_get_a_variant_that_knows_it():
    made = [call(ROUND, 64), call(ROUND, 96, 2), call(ODD, 33)]
    kernel = Planned(variants_for(made, addressing=ADDRESSING))
    better = kernel.choice(call(ROUND, 48))
    assert (better.params[1].lifted.divisor, better.params[0].shape[1].divisor) == (8, 16)
    assert kernel.choice(call(ROUND, 50)).kind == kernel.choice(call(ODD, 48)).kind == Kind.GENERAL
    assert kernel.choice(call(Array((16, 64), "float16", (0, 1)), 48)).kind == Kind.ANY_LAYOUT


@pytest.mark.parametrize("swept", [False, True])
def test_only_a_short_loop_gets_a_variant_for_its_length(swept):
    made = [call(ROUND, n, n) for n in (1, 2, 3)]
    kernel = Planned(variants_for(made, swept=swept, loop_lengths=LOOP))
    kinds = [kernel.choice(call(ROUND, n, 77)).kind for n in (1, 2, 3, 99)]
    assert kinds == [Kind.FIXED_LOOP, Kind.FIXED_LOOP, Kind.GENERAL, Kind.GENERAL]


def test_without_a_sweep_a_longer_loop_and_an_odd_constant_are_not_slow():
    made = [call(ROUND, 1), call(ROUND, 2, 2), call(ROUND, 8, 2, 32)]
    kernel = Planned(variants_for(made, loop_lengths=LOOP, addressing=ADDRESSING))
    assert [kernel.is_slow(call(ROUND, 77, 5, tile)) for tile in (16, 32)] == [None, None]


def test_a_persistent_loop_that_ran_once_gets_a_single_pass():
    made = [call(ROUND, 4, 8), call(ROUND, 100, 9)]
    kernel = Planned(variants_for(made, loop_excesses=PERSISTENT))
    kinds = [kernel.choice(call(ROUND, n, 50)).kind for n in (49, 50, 51)]
    assert kinds == [Kind.SINGLE_PASS, Kind.SINGLE_PASS, Kind.GENERAL]


def test_a_constant_with_one_value_is_lifted_behind_the_variant_that_keeps_it():
    kernel = Planned(variants_for([call(ROUND, 5, 132), call(ROUND, 6, 132)]))
    kept, lifted = (kernel.choice(call(ROUND, 7, step)).params[2] for step in (132, 114))
    assert kept.text == "132" and lifted.lifted == RANGES[2]
