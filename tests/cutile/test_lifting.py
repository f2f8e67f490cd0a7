"""A constant is lifted only where nothing changes, and only for values that cannot overflow."""

import ast
import itertools
import operator
import random
from types import SimpleNamespace

import pytest

import generated
from tilebuild.bundle.model import Lifted
from tilebuild.cutile.lifting.proof import lift
from tilebuild.cutile.model import Rejected

WANTED = {"N": (3, 10), "M": (2, 5), "S": None}


def lifting(project, kernel):
    project.write(f"PKG/{kernel.name}.py", "import cuda.tile as ct\n" + kernel.source())
    function = getattr(project.module(kernel.name), kernel.name)
    return lift(function, kernel.params(0), WANTED, generated.TARGET)


@pytest.mark.parametrize(
    ("dtype", "use", "kept"),
    [
        ("int32", "t + N", ""),
        ("float32", "t * S + N", ""),
        ("float32", "t * -S + ct.cdiv(N, M)", ""),
        ("int8", "t + N", "N"),
        ("float16", "t * S", "S"),
        ("float32", "t * (S * S)", "S"),
        ("float32", "t + N / 3", "N"),
        ("float64", "t * S", "S"),
        ("int32", "t + ct.static_eval(isinstance(N, int))", "N"),
        ("int32", "t + ct.sum(ct.ones((2 * M // M * 8,), ct.int32))", "M"),
        ("int32", "t + N * 1_000_000_000 // 1_000_000_000", "N"),
        ("int32", "t + 7 // (N - 5)", "N"),
    ],
)
def test_what_is_kept(project, dtype, use, kept):
    found = lifting(project, generated.Generated("k", dtype, use, ""))
    assert "".join(found.kept) == kept, found.kept
    assert found.lifted.keys() == WANTED.keys() - {kept}


def test_the_range_is_the_widest_that_cannot_overflow(project):
    found = lifting(project, generated.Generated("k", "int32", "t + N * N", ""))
    assert found.lifted["N"] == Lifted(-46340, 46340) and found.lifted["M"] == Lifted()


def intermediates(expression, **values):
    space = {**values, "ct": SimpleNamespace(cdiv=lambda a, b: -operator.floordiv(-a, b))}
    for node in ast.walk(ast.parse(expression, mode="eval")):
        if isinstance(node, ast.BinOp | ast.UnaryOp | ast.Call):
            yield eval(ast.unparse(node), space)


def test_no_value_in_a_range_overflows(project):
    rng, bounded = random.Random(0), 0
    for kernel in generated.kernels(seed=0, count=40):
        try:
            lifted = lifting(project, kernel._replace(dtype="int32", use="t + {}")).lifted
        except Rejected:
            continue
        if lifted.keys() >= {"N", "M"}:
            ranges = [generated.ends(lifted[name]) for name in "NM"]
            bounded += lifted["N"] != Lifted()
            inside = ([rng.randint(*ends) for ends in ranges] for _ in range(50))
            for n, m in (*itertools.product(*ranges), *inside):
                values = intermediates(kernel.expression, N=n, M=m)
                assert all(-(2**31) <= value < 2**31 for value in values), (kernel, n, m)
    assert bounded > 15
