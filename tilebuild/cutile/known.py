"""A few kernels, and what the front end of cuda-tile 1.9 makes of them. A newer one must agree."""

from typing import Any

import cuda.tile as ct

from tilebuild.bundle.expressions import evaluate, integer
from tilebuild.bundle.model import Array, Dim, Lifted, Param, Scalar
from tilebuild.cutile import jit
from tilebuild.cutile.lowering import lower
from tilebuild.cutile.model import Access, Signature, Target, Use


def _summing(x: Any, out: Any, N: ct.Constant[int], TILE: ct.Constant[int]) -> None:
    total = ct.zeros((TILE,), ct.float32)
    for index in range(N // TILE):
        total += ct.load(x, (index,), (TILE,))
    if N > 1:
        total *= 1.0 / N
    ct.scatter(out, 0, ct.sum(total))


def _narrow(x: Any, out: Any, N: ct.Constant[int], TILE: ct.Constant[int]) -> None:
    tile = ct.full((TILE,), 100, ct.int8) + N
    ct.store(out.slice(0, N, 256), (0,), tile.astype(out.dtype))


def _counting(x: Any, out: Any, N: ct.Constant[int], TILE: ct.Constant[int]) -> None:
    ct.atomic_add(out, 0, ct.load(x, (N * N,), (), padding_mode=ct.PaddingMode.ZERO))


def try_lowering() -> None:
    """Raises if something is not as expected."""
    padded, left = (Signature(name, _params(), name == "left") for name in ("padded", "left"))
    lowered = lower(ct.kernel(_summing), [padded, left], (), _target())
    arrays = Access((16,), 0, reads=frozenset({16})), Access((0,), 1, writes=frozenset({1}))
    expected = Use(arrays, True, False, True)
    _expect("the use of arrays", lowered.uses["left"], expected)
    _expect("whether padding changes the code", len({*lowered.digests.values()}), 2)
    use = lower(ct.kernel(_counting), [padded], (), _target()).uses["padded"]
    _expect("padding, atomics and sums", use[1:], (False, True, False))


def try_lifting() -> None:
    from tilebuild.cutile.lifting.entry import lift

    ranges = {_narrow: Lifted(0, 127), _counting: Lifted(-46340, 46340), _summing: Lifted(2, None)}
    for function, expected in ranges.items():
        trace = lift(ct.kernel(function), _params(), [2], _target())
        _expect(f"the range of N in {function.__name__}", trace.ranges, {2: expected})
        params = *_params()[:2], Scalar("int32", expected._replace(divisor=2)), _params()[3]
        general = Signature("general", params, lifting=trace.lifting)
        needs = lower(ct.kernel(function), [general], (), _target()).liftings["general"]
    values = {evaluate(value, [None, None, 128, 16]) for value, _ in needs.computed}
    _expect("the values that the host computes", values, {8, 1 / 128})
    _expect(
        "the kept constants", [*lift(ct.kernel(_summing), _params(), [2, 3], _target()).kept], [3]
    )


def _params() -> tuple[Param, ...]:
    array = Array("float32", False, False, 16, True, (Dim(),), (Dim(1),))
    return array, array, integer(64), integer(16)


def _target() -> Target:
    return Target("sm_90", jit.bytecode_versions()[-1])


def _expect(what: str, found: object, expected: object) -> None:
    if found != expected:
        raise ValueError(f"{what} came out as {found}, and not {expected}")
