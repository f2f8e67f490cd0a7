"""A persistent loop that runs at most once is compiled as its author could have written that."""

import os

import cuda.tile as ct

import generated
from tilebuild.builder.children.stopping import stoppable_children
from tilebuild.builder.compile.toolchain import CompileJob, compile_job, find_toolchain
from tilebuild.bundle.constants import constant_of
from tilebuild.bundle.expressions import Condition, evaluate
from tilebuild.bundle.model import Scalar
from tilebuild.cutile.lifting.entry import lift
from tilebuild.cutile.lowering import lower
from tilebuild.cutile.model import Signature

OUT = generated.kernels(0, 1)[0].params(())[1]


@ct.kernel
def looping(out, STOP: ct.Constant[int], STEP: ct.Constant[int]):
    first, total = ct.bid(0), ct.zeros((16,), out.dtype)
    for index in range(first, STOP, STEP):
        total += ct.load(out, (index,), (16,))
    ct.store(out, (first,), total)


@ct.kernel
def once(out, STOP: ct.Constant[int], STEP: ct.Constant[int]):
    first, total = ct.bid(0), ct.zeros((16,), out.dtype)
    if first < STOP:
        total += ct.load(out, (first,), (16,))
    ct.store(out, (first,), total)


@ct.kernel
def from_below_zero(out, STOP: ct.Constant[int], STEP: ct.Constant[int]):
    for index in range(ct.bid(0) - 9, STOP, STEP):
        ct.store(out, (index + 9,), ct.full((16,), index, out.dtype))


@ct.kernel
def counted(out, STOP: ct.Constant[int], STEP: ct.Constant[int]):
    total = ct.zeros((16,), out.dtype)
    for index in range(ct.cdiv(STOP, 16)):
        total += ct.load(out, (index,), (16,))
    ct.store(out, (STEP,), total)


@ct.kernel
def twice(out, STOP: ct.Constant[int], STEP: ct.Constant[int]):
    total = ct.zeros((16,), out.dtype)
    for index in range(2):
        total += ct.load(out, (index,), (16,))
    ct.store(out, (STEP,), total)


def trace_of(kernel):
    return lift(kernel, (OUT, constant_of(4), constant_of(8)), (1, 2), generated.TARGET)


def code(kernel, *loops):
    trace = trace_of(kernel)
    params = OUT, *(Scalar("int32", trace.ranges[position]) for position in (1, 2))
    signature = Signature("k", params, lifting=trace.lifting._replace(loops=loops))
    lowered = lower(kernel, [signature], (), generated.TARGET)
    job = CompileJob(
        lowered.bytecode, generated.TARGET.arch, 3, os.uname().machine, line_info=False
    )
    with stoppable_children() as children:
        return compile_job(find_toolchain(), job, 60, children).fatbin


def test_the_machine_code_has_no_loop():
    [excess] = trace_of(looping).loop_excesses
    assert code(looping, Condition(excess, None, 0)) == code(once) != code(looping)


def test_a_loop_with_another_start_stays():
    assert not trace_of(from_below_zero).loop_excesses


def test_a_loop_of_a_known_length_is_compiled_as_a_constant_one():
    [length] = trace_of(counted).loop_lengths
    assert [evaluate(length, [None, stop]) for stop in (16, 17, 32, 33)] == [1, 2, 2, 3]
    fixed, free = code(counted, Condition(length, 2, 2)), code(counted)
    assert abs(len(fixed) - len(code(twice))) < 200 < len(free) - len(fixed)
