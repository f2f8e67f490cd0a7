"""A persistent loop that runs at most once is compiled as its author could have written that."""

import cuda.tile as ct

import generated
from tilebuild.bundle.model import Lifted, Scalar
from tilebuild.cutile.lowering import lower
from tilebuild.cutile.model import Signature

OUT = generated.kernels(0, 1)[0].params(0)[1]


@ct.kernel
def looping(out, STOP: ct.Constant[int], STEP: ct.Constant[int]):
    first = ct.bid(0)
    for index in range(first, STOP, STEP):
        ct.store(out, (index,), ct.full((16,), index, out.dtype))


@ct.kernel
def once(out, STOP: ct.Constant[int], STEP: ct.Constant[int]):
    first, one = ct.bid(0), ct.int32(1)
    for index in range(first, ct.minimum(STOP, first + one), one):
        ct.store(out, (index,), ct.full((16,), index, out.dtype))


@ct.kernel
def from_below_zero(out, STOP: ct.Constant[int], STEP: ct.Constant[int]):
    for index in range(ct.bid(0) - 9, STOP, STEP):
        ct.store(out, (index + 9,), ct.full((16,), index, out.dtype))


def code(kernel, at_most=None):
    params = OUT, Scalar("int32", Lifted(at_most=at_most)), Scalar("int32", Lifted(1))
    return lower(kernel, [Signature("k", params)], (), generated.TARGET).digests["k"]


def test_the_code_is_that_of_a_single_pass():
    assert code(looping, 2) == code(once) != code(looping)


def test_a_loop_with_another_start_stays():
    assert code(from_below_zero, 2) == code(from_below_zero)
