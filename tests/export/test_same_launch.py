"""An export takes the variant that the Python runtime takes, and passes the same bytes."""

import ctypes
import random
import shutil
from collections import Counter

import pytest

import generated
import tilebuild
from exported import BAD_ARGUMENT, NO_VARIANT, OK, Exported
from projects import TESTS, launched
from standin import GPU1, HOST, MANAGED, Array
from tilebuild.bundle.model import Array as ArrayParam
from tilebuild.bundle.model import Scalar, leaves
from views import random_view

pytestmark = pytest.mark.filterwarnings("ignore:tilebuild:RuntimeWarning")


def codes_of(variant):
    """A struct code for each parameter of the compiled kernel."""
    codes = {"bool_": "?", "int64": "q", "float64": "q"}
    for param in leaves(variant.params):
        if isinstance(param, ArrayParam):
            yield "Q" + ("q" if param.wide else "i") * 2 * len(param.shape)
        elif isinstance(param, Scalar):
            yield codes.get(param.dtype, "i")
    for _, dtype in variant.lifting.computed if variant.lifting else ():
        yield codes.get(dtype, "i")


class Both:
    def __init__(self, driver, package, exported):
        self.driver, self.package, self.exported = driver, package, exported
        self.kernels, self.met = tilebuild.load(package), Counter()

    def check(self, name, *args, in_c=None):
        """The variant, or None if both refuse the call."""
        driver, statuses = self.driver, []

        def from_python():
            tilebuild.launch(0, (3, 2), self.kernels[name], args)

        def from_c():
            statuses.append(self.exported.call(name, in_c or args, (3, 2)))

        try:
            from_python()
        except (tilebuild.NoVariantError, ValueError, OverflowError):
            before = driver.launches
            from_c()
            assert statuses[0] in (NO_VARIANT, BAD_ARGUMENT), (name, args)
            assert driver.launches == before and "argument '" in self.exported.error
            self.met["refused"] += 1
            return None
        variant = launched(driver, self.package)
        layout = "".join(codes_of(variant))
        expected = driver.capture(layout, from_python)
        driver.symbol = None
        sent = driver.capture(layout, from_c)
        assert statuses == [OK], self.exported.error
        assert (driver.symbol.decode(), sent) == (variant.symbol, expected), (name, args)
        assert driver.grid[:] == [3, 2, 1]
        self.met[variant.symbol] += 1
        return variant


@pytest.fixture(scope="module")
def exported_zoo(zoo_root, tmp_path_factory):
    return Exported(zoo_root, tmp_path_factory.mktemp("export"))


@pytest.fixture
def both(driver, exported_zoo):
    return Both(driver, "zoo", exported_zoo)


def test_random_layouts(both):
    rng = random.Random(5)
    for _ in range(2500):
        rank = rng.choice([0, 1, 2, 2, 2, 3])
        dtype = "float16" if rank == 3 else rng.choice(["int8", "float16", "float64", "int32"])
        both.check("copy", *(random_view(rng, dtype, rank).array() for _ in range(2)))
    for _ in range(1000):
        x, *rest = (random_view(rng, "int32", rank).array() for rank in (2, 1, 1))
        both.check("sum_rows", x, *rest)
        both.check("static", x, rest[0])
    assert len(both.met) > 60 and both.met["refused"] > 100


def test_the_limits_of_int32(both):
    for size in 2**31 - 16, 2**31 - 1, 2**31, 2**33:
        fits = size < 2**31
        assert bool(both.check("copy", Array(size, "int8"), Array(16, "int8"))) == fits
        assert bool(both.check("copy", Array(2, "int8", [size]), Array(16, "int8"))) == fits
        assert both.check("copy", Array(1, "int8", [size]), Array(0, "int8", [size]))
        assert both.check("wide", Array(size, "int8"), Array(16, "int8"))
        for sign in 1, -1:
            both.check("scalars", Array(4, "float64"), sign * size, 0.1, True, sign * size)
            both.check("count", Array(64, "int32"), sign * size, 16)


def test_arrays_that_no_variant_could_take(both):
    good = Array(16, "float64")
    for bad in Array(16, "float64", [-1]), Array(16, "float64", offset=0.5):
        assert not both.check("copy", good, bad) and "'dst'" in both.exported.error
    for base, why in (HOST, "not in CUDA memory"), (GPU1, "another GPU"):
        assert not both.check("copy", good, Array(16, "float64", base=base))
        assert why in both.exported.error
    assert both.check("copy", good, Array(16, "float64", base=MANAGED))


def test_tuples_dataclasses_and_enums(both):
    from zoo.values import Affine, Mode, Pad

    ints, out = Array(64, "int32"), Array(8, "float64")
    assert both.check("pair", (5, ints), ints)
    assert both.check("part_constant", (32, -7), ints)
    assert not both.check("part_constant", (8, -7), ints)
    assert "argument 'both[0]' is not 4 or 32" in both.exported.error
    for scale in 0.1, -0.0, 1e39, 1e-46:
        both.check("affine", Affine(Array(33), scale, 3), Array(64))
    for mode in Mode:
        number = ctypes.c_int(both.exported.number(f"demo_Mode_{mode.name}"))
        assert both.check("options", out, mode, Pad(7, 2), in_c=(out, number, 7, 2))
        assert not both.check("options", out, mode, Pad(2, 7), in_c=(out, number, 2, 7))


def test_lifted_ranges_and_values_computed_on_the_host(driver, project, tmp_path):
    kernels, rng = generated.kernels(3, 12), random.Random(0)
    generated.build(project, kernels).build()
    both, computed = Both(driver, project.name, Exported(project.root, tmp_path)), 0
    for kernel in (k for k in kernels if k.name in both.kernels and k.dtype != "bfloat16"):
        for values in kernel.calls(rng, 250):
            arrays = Array(32, kernel.dtype), Array(32, "float64")
            variant = both.check(kernel.name, *arrays, *values)
            computed += bool(variant and variant.lifting and variant.lifting.computed)
    assert computed > 200 and both.met["refused"] > 200


def test_a_bundle_of_release_0_2(driver, project, tmp_path):
    shutil.copytree(TESTS / "fixtures/format2/pack", project.root / "pack")
    both, rng = Both(driver, "pack", Exported(project.root / "pack", tmp_path)), random.Random(0)
    for _ in range(400):
        n, m = (rng.choice([0, 1, 3, 8, 768, 1024, 46340, 46341, -4]) for _ in range(2))
        x, out = (random_view(rng, "float32", 1).array() for _ in range(2))
        both.check("square", out, n, rng.choice([0.5, 1.5, 0.1]))
        both.check("row_sum", x, out, n)
        both.check("persistent", out, n, m)
    assert len(both.met) > 8
