"""The lines in a NoVariantError, pasted into tile.toml, cure the miss and lose nothing."""

import re

import cuda.tile as ct
import pytest

import tilebuild.runtime.live.matching
from projects import variants_of
from standin import GPU1, STREAM1, Array

pytestmark = pytest.mark.filterwarnings("ignore:tilebuild:RuntimeWarning")

KERNELS = """
import dataclasses, enum
from typing import Annotated
import cuda.tile as ct

class Mode(enum.Flag):
    A, B = 1, 2

@dataclasses.dataclass(frozen=True)
class Box:
    array: object
    n: int

@ct.kernel(occupancy=2)
def k(x, C: ct.Constant):
    pass

STATIC = ct.ArrayAnnotation(static_shape_dims=(0,), static_stride_dims=(0,))

@ct.kernel
def static(x: Annotated[ct.Array, STATIC], C: ct.Constant):
    pass
"""
BASE = 'args = { x = "float32[:]" }\nconstants = { C = 1 }\n'
SHORT, FULL = f"[kernel.k]\n{BASE}", f'[kernel."PKG.kernels:k"]\n{BASE}'
ROWS = f"{FULL}[[kernel.'PKG.kernels:k'.config]]\nhints = {{ occupancy = [4, 8] }}\n"
STATIC = '[kernel.static]\nargs = { x = "float32[8]" }\nconstants = { C = 1 }\n'

CASES = {
    "constant": (SHORT, lambda m: (Array(8), 2), "'C' is 2, not 1"),
    "table under the full name": (FULL, lambda m: (Array(8), -0.0), "'C' is -0.0"),
    "table with rows": (ROWS, lambda m: (Array(8), 'a "quoted"\n\x7f'), "'C' is"),
    "both names taken": (SHORT + ROWS + "archs = 90", lambda m: (Array(8), 2), r's:k".extra]]'),
    "inline rows": (FULL + "config = [{}]", lambda m: (Array(8), 2), "'C' is 2"),
    "flags": (SHORT, lambda m: (Array(8), m.Mode.A | m.Mode.B), r"Mode.A\|B"),
    "nan": (SHORT, lambda m: (Array(8), float("nan")), "'C' is nan"),
    "tuple and enum": (SHORT, lambda m: (Array(8), (None, m.Mode.B, (2**63,))), "Mode.B"),
    "dtype and rank": (SHORT, lambda m: (Array((4, 8), "bool"), 1), r"bool_\[:, :\]"),
    "transposed": (SHORT, lambda m: (Array((8, 4), strides=[1, 8]), 1), r"float32\[::1, :\]"),
    "layout not built": (SHORT, lambda m: (Array(8, strides=[0]), 1), "stride 0|overlap"),
    "empty": (SHORT, lambda m: (Array(0), 1), "'x' is empty"),
    "list": (SHORT, lambda m: ([Array(8), Array(3, offset=1)], 1), "list"),
    "dataclass": (SHORT, lambda m: ((m.Box(Array(8), 1), 0.5), 1), "Box"),
    "span past int32": (SHORT, lambda m: (Array(3, strides=[2**30]), 1), 'index = "int64"'),
    "runtime": (SHORT + "runtime.C = 'int32'\n", lambda m: (Array(8), 0.5), "'C' is float32"),
    "static": (STATIC, lambda m: (Array(12, strides=[3]), 1), r"float32\[12::3\]"),
}


def paste(project, message):
    path = project.root / "tile.toml"
    text = path.read_text()
    if archs := re.search("as in `(archs = .*?)`", message):
        text = re.sub("archs = .*", archs[1], text, count=1)
    path.write_text(f"{text}\n{message[message.index('[[kernel') :]}\n")


def cured(project, driver, match, launch):
    before = {(arch, variant.symbol) for _, arch, variant in variants_of(project.build())}
    with pytest.raises(tilebuild.NoVariantError, match=match) as caught:
        launch()
    paste(project, str(caught.value))
    assert {(arch, variant.symbol) for _, arch, variant in variants_of(project.build())} > before
    launches = driver.launches
    launch()
    assert driver.launches == launches + 1
    return str(caught.value)


@pytest.mark.parametrize("case", CASES)
def test_pasting_cures_the_miss(project, driver, case):
    tables, args, match = CASES[case]
    project.configure(tables, KERNELS)
    name = "static" if case == "static" else "k"
    message = cured(
        project,
        driver,
        match,
        lambda: tilebuild.launch(0, (1,), project.load()[name], args(project.module())),
    )
    assert 'The nearest variants:\n  args = { x = "float32[' in message


def test_the_nearest_variants_are_those_of_the_nearest_values(project, driver):
    project.configure(SHORT.replace("C = 1", "C = [1, 16, 64, 256, 1024]"), KERNELS)
    project.build()
    with pytest.raises(tilebuild.NoVariantError, match="'C' is 200, not 256") as caught:
        tilebuild.launch(0, (1,), project.load().k, (Array(8), 200))
    assert re.findall(r"(?m)^  args = .* C = (\d+) ", str(caught.value)) == ["256", "64", "16"]


def test_an_arch_that_was_not_built(project, driver):
    project.configure(FULL + "archs = ['sm_90', 'sm_120']", KERNELS, archs='"sm_90", "sm_120"')
    cured(
        project,
        driver,
        "not built for sm_80, the architecture of GPU 1. It was built for sm_90, sm_120.",
        lambda: tilebuild.launch(STREAM1, (1,), project.load().k, (Array(8, base=GPU1), 1)),
    )


@pytest.mark.parametrize("hints", [{"num_ctas": 2}, {"occupancy": None}])
def test_hints_that_were_not_built(project, driver, hints):
    project.configure(SHORT, KERNELS)
    cured(
        project,
        driver,
        "its hints are",
        lambda: tilebuild.launch(0, (1,), project.load().k.replace_hints(**hints), (Array(8), 1)),
    )


LIVE = """
@ct.kernel(occupancy=2)
def unlisted(x): pass

def make(n):
    @ct.kernel(occupancy=n)
    def made(x): ct.store(x, (0,), ct.full((1,), n, x.dtype))
    return made
"""


@pytest.mark.parametrize(
    "kernel",
    [lambda m: m.unlisted, lambda m: ct.kernel(m.unlisted._pyfunc), lambda m: m.make(2)],
    ids=["as declared", "without its hints", "from a factory"],
)
def test_a_live_kernel_that_is_not_in_the_bundle(project, driver, monkeypatch, kernel):
    monkeypatch.setenv("TILEBUILD_STRICT", "1")
    project.configure(
        '[kernel."PKG.kernels:make"]\nfactory.n = 1\nargs.x = "int8[:]"', KERNELS + LIVE
    )

    def launch():
        tilebuild.runtime.live.matching._dispatchers.clear()  # as in a new process
        fresh = kernel(project.module()).replace_hints()
        tilebuild.launch(STREAM1, (1,), fresh, (Array(7, base=GPU1),))

    cured(project, driver, "is not prebuilt", launch)
