"""A build uses what `tune` stored, for the grids at which it won, until that is stale."""

import sys

import pytest

import tilebuild
from exported import OK, Exported
from projects import FILL, WITH_MADE_UP_TIMES, launched, variants_of
from standin import Array
from tilebuild.bundle.constants import Constant
from tilebuild.spec import tuned

HINTS = (("occupancy", 8),)


@pytest.fixture
def pack(project):
    bundle = project.configure().build()
    [(name, arch, variant)] = variants_of(bundle)
    winners, compiler = (
        (tuned.Winner(HINTS, (), (3, 4), 0.5),),
        bundle.manifest.toolchain["tileiras"],
    )
    result = tuned.TunedVariant(name, arch, variant.symbol, compiler, variant.bytecode, winners)
    tuned.save(file := project.root / "tile.tuned.jsonl", [result])
    project.tuned, project.compiler = file, compiler
    return project


def test_python_and_c_take_the_winner_for_large_grids_alone(pack, driver, tmp_path):
    pack.build()
    assert "`tune` measured 0.50 of its time" in pack.cli("inspect", ".")
    exported, args = Exported(pack.root, tmp_path), (Array(64), 16)
    for grid, wins in ((1023,), False), ((1024,), True), ((2, 2, 2), False), ((64, 64, 9), True):
        for fill in pack.load().fill, pack.module().fill:
            tilebuild.launch(0, grid, fill, args)
            assert bool((variant := launched(driver, pack.name)).change) == wins
        driver.symbol = None
        assert exported.call("fill", args, grid) == OK and driver.symbol.decode() == variant.symbol


def test_a_release_that_does_not_test_the_grid_cannot_open_it(pack):
    assert pack.build().manifest.needs == "0.4"


@pytest.mark.parametrize("changed", ["kernel", "compiler"])
def test_stale_results_are_named_and_not_built(pack, changed):
    if changed == "kernel":
        pack.write("PKG/kernels.py", FILL.replace(", 5,", ", 6,"))
    else:
        pack.tuned.write_text(pack.tuned.read_text().replace(pack.compiler, "13.0.1"))
    assert f"not used, since the {changed}" in pack.cli("build")
    assert not any(variant.change for *_, variant in variants_of(pack.build()))


def test_a_damaged_line_is_named(pack, capfd):
    pack.tuned.write_text(pack.tuned.read_text() + "<<<<<<< HEAD\n")
    assert "tile.tuned.jsonl:2" in pack.failure(capfd)


def test_a_later_run_keeps_the_winners_of_the_grids_for_which_it_has_none(pack):
    [first] = tuned.read(pack.tuned)
    new = tuned.Winner((("occupancy", 2),), (), (1, 3), 0.7)
    tuned.save(pack.tuned, [first._replace(winners=(new,))])
    assert tuned.read(pack.tuned)[0].winners == (new, tuned.Winner(HINTS, (), (4,), 0.5))
    tuned.save(pack.tuned, [first._replace(bytecode="other", winners=())])
    assert tuned.read(pack.tuned)[0].winners == ()


@pytest.mark.parametrize(
    "old, new", [('"kept": {}', '"kept": {"1": ["int", "32"]}'), ("[3, 4]", "[3.0]")]
)
def test_a_damaged_winner_is_refused(pack, capfd, old, new):
    pack.tuned.write_text(pack.tuned.read_text().replace(old, new))
    assert "Remove that line" in pack.failure(capfd)


def test_it_runs_to_its_end_where_all_times_are_alike(pack):
    pack.tuned.unlink()
    code = "import standin, tilebuild\nstandin.attach()\nfrom PKG.kernels import fill\n"
    script = pack.write("run.py", code + "tilebuild.launch(0, (4,), fill, (standin.Array(64), 16))")
    assert "1.00" in pack.cli("tune", "--", sys.executable, script)
    [result] = tuned.read(pack.tuned)
    assert result.winners == ()
    assert "launched no variant" in pack.cli("tune", "--", sys.executable, "-c", "", status=1)


FACTORY = """
import cuda.tile as ct

def make(length):
    tiles = length // 16

    @ct.kernel
    def fill(x):
        for i in range(tiles):
            ct.store(x, (i,), ct.full((16,), 5, x.dtype))
    return fill
"""


def test_a_factory_is_tuned_though_its_kernel_does_not_close_over_its_argument(project, driver):
    table = '[kernel.make]\nfactory = { length = [160, 320] }\nargs = { x = "float32[:]" }'
    project.configure(table, FACTORY, top='generalize = true\nlayouts = "packed"').build()
    code = "import standin, tilebuild\nstandin.attach()\nfrom PKG.kernels import make\n"
    script = project.write(
        "run.py", code + "tilebuild.launch(0, (4,), make(480), (standin.Array(480),))"
    )
    command = "tune", "--", sys.executable, script
    assert "not tuned" not in project.run(sys.executable, "-c", WITH_MADE_UP_TIMES, *command)
    variants = [*project.build().distinct_variants("sm_90")]
    for length, keeps in (480, True), (640, False):
        tilebuild.launch(0, (4,), project.module().make(length), (Array(length),))
        [change] = (v.change for _, v in variants if v.symbol == driver.symbol.decode())
        assert bool(change and "1 constant kept" in change.why) == keeps


SHARED = """
import cuda.tile as ct

@ct.kernel
def total(x, PARTS: ct.Constant[int], N: ct.Constant[int]):
    for i in range(PARTS):
        ct.store(x, (i,), ct.full((16,), 1 / N + PARTS if N > 9 else 0, x.dtype))
"""


def test_a_constant_that_launches_shared_is_kept_for_other_sizes_too(project, driver):
    table = (
        '[kernel.total]\nargs = { x = "float32[:]" }\nconstants = { PARTS = [5, 7], N = [20, 30] }'
    )
    project.configure(table, SHARED, top='generalize = true\nlayouts = "packed"').build()
    code = "import standin, tilebuild\nstandin.attach()\nfrom PKG.kernels import total\n"
    code += "for parts, n in (132, 100), (132, 900), (264, 9000):\n"
    code += "    tilebuild.launch(0, (4,), total, (standin.Array(16 * n), parts, n))"
    command = "tune", "--", sys.executable, project.write("run.py", code)
    assert "not tuned" not in project.run(sys.executable, "-c", WITH_MADE_UP_TIMES, *command)
    project.build()
    for parts, n, kept in (132, 100, 2), (132, 77, 1), (131, 77, 0):
        tilebuild.launch(0, (4,), project.module().total, (Array(1600), parts, n))
        params = launched(driver, project.name).params
        assert sum(isinstance(param, Constant) for param in params) == kept
    # The other branch was never built, and keeping a constant must not lose that condition.
    with pytest.raises(tilebuild.NoVariantError):
        tilebuild.launch(0, (4,), project.load().total, (Array(1600), 132, 3))


def test_a_faster_candidate_is_dropped_if_its_launch_shows_no_results(pack):
    """No kernel runs on the stand-in, so no output changes."""
    pack.tuned.unlink()
    code = "import standin, tilebuild\nstandin.attach()\nfrom PKG.kernels import fill\n"
    script = pack.write("run.py", code + "tilebuild.launch(0, (4,), fill, (standin.Array(64), 16))")
    real_verdict = WITH_MADE_UP_TIMES.replace('Bench.verdict = lambda *_: "equal"', "")
    said = pack.run(sys.executable, "-c", real_verdict, "tune", "--", sys.executable, script)
    assert "could not be checked" in said and tuned.read(pack.tuned)[0].winners == ()
