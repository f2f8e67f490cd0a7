"""`tune` caps a lifted length that leaves part of a tile empty, for the lengths that it timed."""

import sys

import pytest

import tilebuild
from exported import OK, Exported
from projects import WITH_MADE_UP_TIMES, launched, variants_of
from standin import Array
from tilebuild.builder.children.processes import Children
from tilebuild.builder.compile.toolchain import CompileJob, compile_job, find_toolchain
from tilebuild.builder.improving.changes import narrowed
from tilebuild.cutile.lowering import lower
from tilebuild.cutile.model import Signature, Target
from tilebuild.spec.tuned import Band

MASKED = """
import cuda.tile as ct

@ct.kernel
def total(x, out, N: ct.Constant[int], TILE: ct.Constant[int]):
    at = ct.arange(TILE, dtype=ct.int32)
    ct.scatter(out, ct.bid(0), ct.sum(ct.where(at < N, 1 / ct.gather(x, at), 0)))
"""
TABLE = """
[kernel.total]
args = { x = "float32[:]", out = "float32[:]" }
constants = { N = [1030, 2001], TILE = 2048 }
"""
GENERAL = 'generalize = true\nlayouts = "packed"'
SWEEP = """
import standin, tilebuild
standin.attach()
from PKG.kernels import total

def step(n):
    tilebuild.launch(0, (4,), total, (standin.Array(2048), standin.Array(4), n, 2048))

tilebuild.sweep(step, n=[1100, 1700, 2000])
"""


@pytest.fixture
def pack(project):
    project.configure(TABLE, MASKED, top=GENERAL).build()
    command = "tune", "--", sys.executable, project.write("run.py", SWEEP)
    assert "not tuned" not in project.run(sys.executable, "-c", WITH_MADE_UP_TIMES, *command)
    return project


@pytest.mark.filterwarnings("ignore:.*are stale")
def test_only_a_length_within_a_band_takes_its_code(pack, driver, tmp_path):
    bundle, caps = pack.build(), {1024: 0, 1025: 1280, 1280: 1280, 1281: 0, 1792: 1792, 1793: 0}
    exported = Exported(pack.root, tmp_path)
    # With another fingerprint, the live kernel is matched by each variant's bytecode.
    pack.write("PKG/kernels.py", MASKED.replace("at < N", "(lambda: at)() < N"))
    for n, cap in caps.items():
        args = Array(2048), Array(4), n, 2048
        for total in pack.load().total, pack.module().total:
            tilebuild.launch(0, (4,), total, args)
            variant = launched(driver, pack.name)
            assert variant.change.why.endswith(f"capped at {cap:,}" if cap else "of its time")
        driver.symbol = None
        assert exported.call("total", args, (4,)) == OK and driver.symbol.decode() == variant.symbol
    assert sum("capped" in str(variant.change) for *_, variant in variants_of(bundle)) == 2


def test_the_compiler_drops_the_work_beyond_the_cap(project):
    bundle = project.configure(TABLE, MASKED, top=GENERAL).build()
    [(*_, variant)] = variants_of(bundle)
    whole = Signature("total", variant.params, lifting=variant.lifting)

    def size_with(*kept):
        target = Target("sm_90", bundle.manifest.toolchain["bytecode"])
        lowered = lower(project.module().total, [narrowed(whole, kept)], (), target)
        job = CompileJob(lowered.bytecode, "sm_90", 3, bundle.host, False)
        return len(compile_job(find_toolchain(), job, 60, Children()).fatbin)

    assert size_with((2, Band(1025, 1280))) < size_with()


@pytest.mark.parametrize("new", ['"2": [1280, 1025]', '"2": [1025, 1280.5]', '"3": [1025, 1280]'])
def test_a_damaged_band_is_refused(pack, capfd, new):
    file = pack.root / "tile.tuned.jsonl"
    file.write_text(file.read_text().replace('"2": [1025, 1280]', new))
    assert "Remove that line" in pack.failure(capfd)
