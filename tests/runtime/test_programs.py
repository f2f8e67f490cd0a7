"""The C extension computes each operation as `expressions` defines it."""

import math
import struct
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tilebuild
from tilebuild.bundle.expressions import (
    OPERATIONS,
    Argument,
    Condition,
    Lifting,
    Operation,
    Undefined,
    evaluate,
)
from tilebuild.bundle.identity import KernelId
from tilebuild.bundle.model import Annotation, Scalar
from tilebuild.runtime import programs
from tilebuild.runtime.dispatch import Dispatcher

INTEGERS = st.integers(-70, 70) | st.integers(-(2**62), 2**62) | st.sampled_from([2**31, 2**53 + 1])
FLOATS = st.floats(allow_nan=False) | st.floats(-7e4, 7e4) | st.floats(-1e-4, 1e-4) | st.just(2.5)
UNARY = {"float", "fabs", "fsqrt", "fexp", "flog", "flog2", "ffloor", "fceil", "ftrunc"}


class Computing(Dispatcher):
    """Passes one computed value, or nothing where that has none."""

    def __init__(self, expression, function):
        super().__init__(KernelId("m:k"), dict.fromkeys("ab", Annotation()), [], {})
        self.expression, self.function = expression, function
        self.kernel = SimpleNamespace(_tilebuild=self.binding([], []))

    def resolve(self, reading, kernel):
        call, lifting = self.decode(reading, kernel), Lifting((), (), ((self.expression, "int64"),))
        variant = SimpleNamespace(params=[Scalar("int32")] * 2, lifting=lifting)
        has_value = call.satisfies(Condition(self.expression))
        recipe = programs.recipe(variant if has_value else None, call, self.parameters)
        return self.function * has_value, False, True, (1, 1, 1), *recipe

    def jit(self, *launch):
        pass


@pytest.fixture(scope="module")
def function(zoo):
    bundle = tilebuild.runtime.packages.require("zoo")
    variant = next(bundle.variants(bundle.entry(next(iter(zoo))), "sm_90"))
    return tilebuild.runtime.driver.load_function(bundle, variant)


@pytest.mark.parametrize("name", OPERATIONS)
@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(data=st.data())
def test_an_operation(name, data, function, pytestconfig):
    takes_floats = name.startswith("f") and name not in ("float", "floordiv")
    args = tuple(data.draw(FLOATS if takes_floats else INTEGERS) for _ in range(2))
    count = 1 if name in UNARY or "round" in name else 2
    expression = Operation(name, tuple(Argument(i, type(args[i]).__name__) for i in range(count)))
    kernel, driver = Computing(expression, function).kernel, pytestconfig.driver
    before = driver.launches
    passed = driver.capture("iiq", lambda: tilebuild.launch(0, (1,), kernel, args))
    try:
        value = evaluate(expression, args)
    except Undefined:
        assert driver.launches == before
    else:
        [got] = struct.unpack("d" if type(value) is float else "q", passed[-8:])
        assert repr(got) == repr(value) or math.isnan(got) and math.isnan(value)
