"""A persistent loop that runs at most once is compiled as its author could have written that."""

import os

import cuda.tile as ct

import generated
from tilebuild.builder.children.stopping import stoppable_children
from tilebuild.builder.compile.toolchain import Job, compile_job, find_toolchain
from tilebuild.bundle.model import Lifted, Scalar
from tilebuild.cutile.lowering import lower
from tilebuild.cutile.model import Signature

OUT = generated.kernels(0, 1)[0].params(0)[1]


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


def code(kernel, at_most=None):
    params = OUT, Scalar("int32", Lifted(at_most=at_most)), Scalar("int32", Lifted(1))
    lowered = lower(kernel, [Signature("k", params)], (), generated.TARGET)
    job = Job(lowered.bytecode, generated.TARGET.arch, 3, os.uname().machine, line_info=False)
    with stoppable_children() as children:
        return compile_job(find_toolchain(), job, 60, children).fatbin


def test_the_machine_code_has_no_loop():
    assert code(looping, 2) == code(once) != code(looping)


def test_a_loop_with_another_start_stays():
    assert code(from_below_zero, 2) == code(from_below_zero)
