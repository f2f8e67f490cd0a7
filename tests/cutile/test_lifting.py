"""For each call that a lifted kernel admits, the front end would make that very code."""

import random

import pytest

import generated
from tilebuild.bundle.expressions import evaluate
from tilebuild.bundle.model import Lifted
from tilebuild.cutile.lifting import entry, holes, likeness
from tilebuild.cutile.lifting.tracing import Tracer
from tilebuild.cutile.model import Rejected

NAMES = {2: "N", 3: "M", 4: "S"}
ROW = 3, 2, 0.1


def traced(project, dtype, body, row=ROW):
    kernel = generated.Generated("k", dtype, body)
    function = generated.write(project, [kernel]).k
    return entry.lift(function, kernel.params(row), NAMES, generated.TARGET)


def admits(trace, row, values):
    args = [None, None, *values]
    for position in NAMES:
        if position not in trace.ranges:
            if repr(args[position]) != repr(row[position - 2]):
                return False
        elif position < 4:
            low, high, *_ = trace.ranges[position]
            least, most = -(2**31) if low is None else low, 2**31 - 1 if high is None else high
            if not least <= args[position] <= most:
                return False
    return bool(trace.lifting) and all(c.holds(args) for c in trace.lifting.conditions)


@pytest.mark.parametrize(
    ("dtype", "body", "kept"),
    [
        ("int8", "t = t + N", ""),
        ("int8", "ct.store(x, (0,), N + 1), ct.scatter(x, 1, 0, mask=M > 1)", ""),
        ("float16", "t = t * (S * 1.4427) + 1.0 / N", ""),
        ("float64", "t = t * S + ct.cdiv(N, M)", ""),
        ("int32", "t = t + (0 if N == 1 else b)", ""),
        ("int32", "t = t + (0 if N == 3 else b)", "N"),
        ("int32", "t = t + ct.static_eval(isinstance(N, int))", "N"),
        ("int32", "t = t + ct.sum(ct.ones((M * 8,), ct.int32))", "M"),
        ("float32", "t = t ** S", "S"),
        ("int64", "t = t + N % 0xFFFFFFFFFFFFFFC5 + min(M, 0xFFFFFFFFFFFFFFFF)", "NM"),
        ("float32", "for h in range(N):\n        t = t + ct.exp2(ct.float32(h))", "N"),
        (
            "float32",
            "a = ct.float32(S)\n    for _ in range(2):\n        a = a * 0.5\n    t = t + ct.exp(a)",
            "S",
        ),
        ("float32", "t = t + ct.pow(ct.full((16,), S, ct.float32), 0.37)", "S"),
        ("float32", "t = t + ct.exp(ct.where(b == 0, ct.float32(S), 0.3))", "S"),
        (
            "float32",
            "a = ct.zeros((16,), ct.float32)\n    for _ in range(N):\n        a = a + t * S\n    t = ct.log(a)",
            "",
        ),
        ("int32", "t = ct.gather(x, ct.arange(16, dtype=ct.int32), check_bounds=N != 16)", ""),
        ("int32", "t = t + ct.sum(ct.ones((ct.cdiv(N, 8),), ct.int32))", ""),
        ("int32", "for i in ct.static_iter(range(ct.cdiv(N, 8))):\n        t = t + i", ""),
    ],
)
def test_what_is_kept(project, dtype, body, kept):
    trace = traced(project, dtype, body)
    assert "".join(map(NAMES.get, sorted(trace.kept))) == kept, trace.kept
    assert trace.ranges.keys() == NAMES.keys() - trace.kept.keys()


def test_a_range_ends_where_the_jit_would_choose_another_dtype(project):
    ranges = traced(project, "int32", "t = t + N * N").ranges
    assert (ranges[2], ranges[3]) == (Lifted(-46340, 46340), Lifted())


@pytest.mark.parametrize(
    ("dtype", "body", "good", "bad"),
    [
        ("int8", "t = t + (N if b == 0 else 64)", (63, 2, 0.1), (64, 2, 0.1)),
        ("float16", "t = t * (S if b == 0 else 0.3)", (3, 2, 0.4), (3, 2, 0.3)),
        ("int8", "t = t + either(b == 0, N, M)", (9, 8, 0.1), (9, 9, 0.1)),
        ("int32", "t = ct.load(x.slice(0, N, 32), (0,), (16,))", (0, 2, 0.1), (-4, 2, 0.1)),
        ("int32", "t = t + ct.sum(ct.extract(t, (N,), (4,)))", (0, 2, 0.1), (4, 2, 0.1)),
        ("int8", "ct.store(x, (0,), N)", (127, 2, 0.1), (128, 2, 0.1)),
        ("int32", "t = ct.gather(x, t, check_bounds=N != 16)", (99, 2, 0.1), (16, 2, 0.1)),
        ("int32", "t = t + ct.sum(ct.ones((ct.cdiv(N, 8),), ct.int32))", (8, 2, 0.1), (9, 2, 0.1)),
        ("float32", "t = t / (1 / (N - 5))", (6, 2, 0.1), (5, 2, 0.1)),
    ],
)
def test_a_value_that_the_jit_types_otherwise_or_refuses_is_not_admitted(
    project, dtype, body, good, bad
):
    trace = traced(project, dtype, body)
    assert admits(trace, ROW, good) and not admits(trace, ROW, bad)


@pytest.mark.parametrize("seed", range(3))
def test_the_code_equals_the_front_ends_at_each_admitted_value(project, seed):
    rng, kernels, compared = random.Random(seed), generated.kernels(seed, 40), 0
    module = generated.write(project, kernels)
    for kernel in kernels:
        function, calls = getattr(module, kernel.name), [*kernel.calls(rng, 16)]
        for row in ROW, calls[0]:
            params = kernel.params(row)
            try:
                trace = entry.lift(function, params, NAMES, generated.TARGET)
            except Rejected:
                continue
            tracer = Tracer(params, {position: params[position] for position in trace.ranges})
            ours = entry._unoptimized(function, params, generated.TARGET, tracer)
            holes.tidy(ours)
            for call in calls:
                values = [x if i in trace.ranges else y for i, x, y in zip(NAMES, call, row, strict=True)]  # noqa: E501 # fmt: skip
                if admits(trace, row, values):
                    for symbol in (op.value for op in ours.traverse() if holes.is_hole(op)):
                        value = evaluate(symbol.expression, [None, None, *values])
                        symbol.example = type(symbol.example)(value)
                    jits = entry._unoptimized(function, kernel.params(values), generated.TARGET)
                    assert not likeness.first_difference(ours, jits), (kernel, row, values)
                    compared += 1
    assert compared > 400
