"""The transposed rungs, and that they take nothing from a file that did without them."""

import pytest

import tilebuild
from projects import launched, variants_of
from standin import Array
from tilebuild.spec.rungs import LADDER

pytestmark = pytest.mark.filterwarnings("ignore:tilebuild:RuntimeWarning")

TRANSPOSED = "first-transposed", "second-transposed"
SOURCE = "import cuda.tile as ct\n@ct.kernel\ndef k(a, b, c): pass"
VECTOR, MATRIX, TURNED = "'int8[:]'", "'int8[:, :]'", "'int8[::1, :]'"
PLAIN, FLIPPED = Array((64, 64), "int8"), Array((64, 64), "int8", [1, 64])


def row(a=MATRIX, b=MATRIX, c=MATRIX, more=""):
    return f"[[kernel.k.config]]\nargs = {{ a = {a}, b = {b}, c = {c} }}\n{more}\n"


@pytest.mark.parametrize(
    ("args", "contiguous"),
    [
        ((MATRIX, TURNED, MATRIX), [[0, 0, 1], [1, 1, 1]]),
        ((VECTOR, MATRIX, MATRIX), [[0, 0, 1]]),
        ((MATRIX, "'int8[:, :, :]'", MATRIX), [[1, 1, 1]]),
        (("'int8[::1, :, :]'", VECTOR, VECTOR), []),
        ((f"{{ type = {MATRIX}, layout = 'packed' }}", VECTOR, VECTOR), []),
        ((VECTOR, VECTOR, VECTOR), []),
    ],
)
def test_which_arrays_are_turned(project, args, contiguous):
    bundle = project.configure(row(*args), SOURCE, top="max-variants = 8").build()
    assert {
        v.layout: [[dim.value for dim in p.strides].index(1) for p in v.params]
        for _, _, v in variants_of(bundle)
        if v.layout in TRANSPOSED
    } == dict(zip(TRANSPOSED, contiguous, strict=False))


@pytest.mark.parametrize(
    ("second", "args", "layout", "occupancy"),
    [
        (row(TURNED, more="layouts = 'contiguous'"), (FLIPPED, PLAIN, PLAIN), "contiguous", 4),
        (row(TURNED, TURNED), (PLAIN, FLIPPED, PLAIN), "second-transposed", 1),
    ],
)
def test_a_call_keeps_its_rows_hints(project, driver, second, args, layout, occupancy):
    tables = row(more="hints.occupancy = 1") + second + "hints.occupancy = 4"
    project.configure(tables, SOURCE, top="").build()
    tilebuild.launch(0, (1,), project.load().k, args)
    variant = launched(driver, project.name)
    assert (variant.layout, variant.hints) == (layout, (("occupancy", occupancy),))


def test_they_give_way_to_max_size(project, capfd):
    def size_and_layouts(top):
        bundle = project.configure(row(), SOURCE, top=top).build()
        size = sum(file.stat().st_size for file in project.place.rglob("*") if file.is_file())
        return size, {variant.layout for _, _, variant in variants_of(bundle)}

    lean = size_and_layouts(f"layouts = {[rung for rung in LADDER if rung not in TRANSPOSED]}")
    assert size_and_layouts(f"max-size = {lean[0]}") == lean
    assert "warning: to meet max-size, building again without the optional layouts" in (
        capfd.readouterr().err
    )
    assert size_and_layouts("max-size = '1 MB'")[1] == {*lean[1], *TRANSPOSED}
    project.configure(row(), SOURCE, top=f"max-size = {lean[0]}\nlayouts = {list(LADDER)}")
    assert "max-size: the bundle would take" in project.failure(capfd)


@pytest.mark.parametrize(
    ("strides", "offset", "reason"),
    [
        ([63, 1], 0, "'a' has stride 63 on axis 0, not a multiple of 16"),
        ([1, 65], 0, "'a' has stride 65 on axis 1, not a multiple of 16"),
        ([1, 64], 1, "'a' does not start at a multiple of 16 bytes"),
        ([128, 2], 0, "'a' has stride 2 on axis 1, not 1"),
    ],
)
def test_the_reason_is_given_for_the_calls_own_axes(project, driver, strides, offset, reason):
    args = Array((64, 48), "int8", strides, offset), PLAIN, PLAIN
    project.configure(row(), SOURCE, top="").build()
    with pytest.warns(RuntimeWarning, match=reason):
        tilebuild.launch(0, (1,), project.load().k, args)


def test_a_miss_too_is_worded_for_the_calls_own_axes(project, driver):
    project.configure(row(), SOURCE, top="layouts = ['packed', 'first-transposed']").build()
    with pytest.raises(tilebuild.NoVariantError, match="sm_90: argument 'a' has stride 65 on"):
        tilebuild.launch(
            0, (1,), project.load().k, (Array((64, 64), "int8", [1, 65]), PLAIN, PLAIN)
        )


def test_coverage_names_an_unused_row_once(project):
    project.configure(row(), SOURCE, top="").build()
    assert project.cli("coverage", "--", "true", status=1).count("unused:") == 1
