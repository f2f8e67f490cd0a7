"""record, build, activate and coverage, on a library that knows nothing of tilebuild."""

import json
import random
import re
import shutil
import signal
import sys
from pathlib import Path

import pytest
import tomli
from cuda.tile.compilation import CallingConvention, KernelSignature

import tilebuild
from projects import PRELUDE, launched
from standin import Array
from tilebuild.record.file import Recorded
from tilebuild.record.saving import save
from tilebuild.spec.observed import ObservedCall
from tilebuild.spec.parser.values import argument, constant
from tilebuild.spec.place import Place

LIBRARY = """
import cuda.tile as ct
from cuda.tile import launch

@ct.kernel(occupancy=2)
def fill(out, N: ct.Constant[int], TILE: ct.Constant[int]):
    ct.store(out, (ct.bid(0),), ct.full((TILE,), N, out.dtype))

@ct.kernel
def copy(a, b):
    ct.store(b, (0, 0), ct.load(a, (0, 0), (16, 16)))

def make(op, doubled):
    scale = 2 if doubled else 1
    @ct.kernel(occupancy=4)
    def apply(out):
        ct.store(out, (0,), op(ct.full((16,), scale, out.dtype)))
    return apply

def tuned(out):
    grid, args = (lambda tile: (1024 // tile,)), (lambda tile: (out, 0, tile))
    hints = lambda _: {"occupancy": 8}
    found = ct.tune.exhaustive_search([16, 256, 64], 0, grid, fill, args, hints)
    launch(0, grid(found.best.config), fill.replace_hints(occupancy=8), args(found.best.config))
"""
FILLS = "for n in {}: outside.launch(0, (1,), outside.fill, (Array(64), n, 16))\n"


@pytest.fixture
def pack(project):
    project.write("outside/__init__.py", LIBRARY)
    project.configure(
        "", None, top="include = ['tile.recorded.toml']\nlayouts = ['packed', 'strided']"
    )

    def under(command, code, *options, status=0):
        script = project.write("workload.py", f"{PRELUDE}import outside\n{code}")
        return project.cli(command, *options, "--", sys.executable, script, status=status)

    project.under = under
    project.recorded = lambda: tomli.loads((project.root / "tile.recorded.toml").read_text())[
        "kernel"
    ]
    return project


def test_runs_merge_and_a_failed_command_with_children_is_kept(pack):
    child = PRELUDE + "import os, outside\n" + FILLS.format([1, 2]) + "os._exit(0)"
    code = f"import subprocess, sys\nsubprocess.run([sys.executable, '-c', {child!r}])\nsys.exit(3)"
    assert "generalize" not in pack.under("record", code, status=3)
    output = pack.under("record", FILLS.format([30, 2, 4]))
    assert pack.recorded() == {
        "outside:fill": {
            "archs": ["sm_90"],
            "args": {"out": "T[16n]"},
            "types": {"T": "float32"},
            "constants": {"N": [1, 2, 4, 30], "TILE": 16},
        }
    }
    assert "generalize = true" in output
    config = pack.root / "tile.toml"
    config.write_text("generalize = true\nactivate = true\n" + config.read_text())
    assert "3 variants of 1 kernel" in pack.cli("build")
    report = json.loads(pack.under("coverage", FILLS.format([77, 78]), "--json"))
    assert [len(report[key]) for key in ("hits", "slow", "misses", "unused")] == [1, 0, 0, 2]


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGHUP])
def test_a_stop_reaches_the_command_and_its_launches_are_kept(pack, stop, request):
    before = signal.signal(stop, signal.SIG_DFL)  # under nohup, children would ignore it
    request.addfinalizer(lambda: signal.signal(stop, before))
    code = f"""
import os, signal, time
signal.signal({stop}, signal.SIG_DFL)
os.kill(os.getppid(), {stop})
time.sleep(60)
"""
    pack.under("record", FILLS.format([7]) + code, status=128 + stop)
    assert pack.recorded()["outside:fill"]["constants"] == {"N": 7, "TILE": 16}


def test_a_search_keeps_its_winner_or_all_for_the_chosen_archs(pack):
    pack.under("record", "outside.tuned(Array(1024))", "--archs", "10.0")
    table = pack.recorded()["outside:fill"]
    assert (table["archs"], table["hints"]) == (["sm_90", "sm_100"], {"occupancy": 8})
    assert len({table["constants"]["TILE"]}) == 1
    pack.under("record", "outside.tuned(Array(1024))", "--all-candidates", "--archs", "all")
    table = pack.recorded()["outside:fill"]
    assert "archs" not in table and table["constants"]["TILE"] == [16, 64, 256]


def test_factories_and_live_kernels_under_tilebuild_launch(pack):
    code = """
import cuda.tile as ct
tilebuild.activate("PKG")
ct.launch(0, (1,), outside.make(ct.exp, doubled=True), (Array(16),))
tilebuild.launch(0, (1,), ct.kernel(outside.fill._pyfunc), (Array(16), 1, 16))
"""
    script_kernel = "@ct.kernel\ndef mine(): pass\nct.launch(0, (1,), mine, ())"
    assert "__main__:mine: it is defined in a script" in pack.under("record", code + script_kernel)
    tables = pack.recorded()
    assert tables["outside:make"]["factory"] == {
        "doubled": True,
        "op": {"function": "cuda.tile:exp"},
    }
    assert tables["outside:fill"]["hints"] == {"occupancy": {"none": True}}
    pack.build()
    assert "2 variants hit, 0 hit on a slow layout, 0 misses" in pack.under("coverage", code)


AWKWARD = """
_cached = None
def cached():
    global _cached
    _cached = _cached or make(ct.exp2, False)
    return _cached

def reassigns(n):
    n = n * 2
    @ct.kernel
    def k(out): ct.store(out, (0,), ct.full((16,), n, out.dtype))
    return k

def both():
    @ct.kernel
    def k(out): pass
    return k, k

@ct.kernel
def takes(C: ct.Constant): pass
"""


def test_what_a_build_could_not_make_again_is_named_and_left_out(pack):
    pack.write("outside/__init__.py", LIBRARY + AWKWARD)
    code = """
import enum
for kernel in outside.cached(), outside.reassigns(1), outside.both()[0]:
    outside.launch(0, (1,), kernel, (Array(16),))
outside.launch(0, (1,), outside.takes, (enum.Enum("Mine", "A").A,))
"""
    output = pack.under("record", code)
    for name in "reassigns", "both", "takes":
        assert f"not recorded: outside:{name}: " in output
    assert [name.partition("(")[0] for name in pack.build().kernels] == ["outside:make"]


def test_coverage_gates_on_misses_slow_layouts_and_unused_rows(pack):
    pack.under("record", FILLS.format([1, 2]))
    pack.build()
    hit, slow = (
        FILLS.format([1]),
        "outside.launch(0, (1,), outside.fill, (Array(8, strides=[2]), 2, 16))",
    )
    assert "unused: outside:fill" in pack.under("coverage", hit, "--fail-on", "unused", status=1)
    assert "slow: outside:fill runs its 'strided'" in pack.under("coverage", hit + slow)
    pack.under("coverage", hit + slow, "--fail-on", "slow", status=1)
    assert "'N' is 3, not" in pack.under("coverage", hit + FILLS.format([3]), status=1)
    pack.under("coverage", hit + "raise SystemExit(4)", status=4)
    pack.under("coverage", "", status=1)


def test_a_file_that_record_cannot_keep_whole_is_left_alone(pack):
    path = pack.write("tile.recorded.toml", "[kernel.fill]\nruntime.N = 'int32'")
    assert "would lose this key" in pack.under("record", FILLS.format([1]), status=1)
    assert path.read_text() == "[kernel.fill]\nruntime.N = 'int32'"


VIEWS = """[
    Array((32, 48), "float16"), Array((3, 8), "float16"), Array((16, 17), "float16"),
    Array((32, 16), "float16", [1, 32]), Array((16, 32), "float16", [0, 1]),
    Array((16, 16), "float16", offset=1), Array((16, 16), "float16", [64, 2]),
]"""


def test_a_recorded_call_assumes_all_that_the_jit_did_and_others_still_run(pack, driver):
    pack.write("PKG/kernels.py", LIBRARY)
    code = f"from PKG.kernels import *\nfor a in {VIEWS}: "
    code += "launch(0, (1,), copy, (a, Array((5, 32), 'float16')))"
    pack.under("record", code)
    pack.build()
    kernel, convention = pack.module().copy, CallingConvention.cutile_python_v3()
    for view in eval(VIEWS):
        args = view, Array((5, 32), "float16")
        tilebuild.launch(0, (1,), kernel, args)
        jit = KernelSignature.from_kernel_args(kernel, args, convention).parameters
        for ours, theirs in zip(launched(driver, pack.name).params, jit, strict=True):
            assert ours.base >= theirs.base_addr_divisible_by
            assert ours.distinct or theirs.may_alias_internally
            assert all(
                a.divisor >= b for a, b in zip(ours.shape, theirs.shape_divisible_by, strict=True)
            )
            strides = zip(theirs.stride_constant, theirs.stride_divisible_by, strict=True)
            assert list(ours.strides) == list(strides)
    with pytest.warns(RuntimeWarning, match="strided"):
        tilebuild.launch(
            0, (1,), kernel, (Array((7, 9), "float16", offset=3), Array((3, 3), "float16"))
        )


def test_the_file_covers_just_what_was_launched_in_any_order(tmp_path):
    rng = random.Random(0)
    for _ in range(30):
        rows = [
            ObservedCall(
                params=(
                    ("A", constant(rng.choice([1, 1.0, True]), Place())),
                    ("B" * 70, constant(rng.choice(["é", {"none": True}, "int8[:]"]), Place())),
                    ("x", argument(rng.choice(["float16[:]", "list[int8[16n]]"]), Place())),
                    ("y", argument("float16[:, :]", Place())),
                ),
                **rng.choice([{}, {"hints": (("occupancy", 2),)}, {"factory": ()}]),
            )
            for _ in range(rng.randint(1, 25))
        ]
        first, second, reread = Recorded(), Recorded(), Recorded()
        for recorded in first, second:
            rng.shuffle(rows)
            for row in rows:
                recorded.add("m:k", row, ["sm_90"])
        assert first.text() == second.text()
        (tmp_path / "file").write_text(first.text())
        reread.read(tmp_path / "file")
        assert reread.kernels == first.kernels


def test_a_call_with_no_round_extent_is_marked_and_built(pack):
    pack.configure("", None, top="include = 'tile.recorded.toml'\nlayouts = 'packed'")
    code = "outside.launch(0, (1,), outside.copy, (Array((1, 1023)), Array((1, 1023))))"
    pack.under("record", code)
    assert pack.recorded()["outside:copy"]["args"]["a"] == {"type": "T[:, :]", "seen": {}}
    pack.build()
    assert "1 variant hit, 0 hit on a slow layout" in pack.under("coverage", code)


def test_what_no_file_can_hold_is_named_and_the_rest_builds(pack, tmp_path_factory):
    pack.write("outside/__init__.py", LIBRARY + AWKWARD + "import enum\nF = enum.Flag('F', 'A')")
    scratch = tmp_path_factory.mktemp("scratch")
    code = f"""
import importlib.util, os, struct, sys
for value in outside.F(0), struct.unpack("d", b"\\1" + bytes(5) + b"\\xf8\\x7f")[0]:
    outside.launch(0, (1,), outside.takes, (value,))
sys.path.append({str(scratch)!r})
for name, place in ("by_path", "odd-name.py"), ("lent", "{scratch}/lent.py"), ("gone", "gone.py"):
    open(place, "w").write("import cuda.tile as ct\\n@ct.kernel\\ndef k(): pass")
    importlib.invalidate_caches()
    spec = importlib.util.spec_from_file_location(name, place)
    spec.loader.exec_module(module := sys.modules.setdefault(name, importlib.util.module_from_spec(spec)))
    outside.launch(0, (1,), module.k, ())
os.remove("gone.py")
"""  # noqa: E501
    output = pack.under("record", code, "--pretend", "H100")
    for text in (
        "takes: tile.toml cannot spell",
        "by_path:k: ",
        "lent:k: it was loaded",
        "gone:k: its",
    ):
        assert text in output
    assert pack.recorded()["outside:takes"]["constants"] == {"C": {"enum": "outside:F.0"}}
    assert list(pack.build().kernels) == ["outside:takes"]


def test_a_run_is_kept_when_its_file_cannot_be_written(pack, tmp_path):
    assert "cannot write" in pack.under("record", "print('RAN')", "-o", "absent/x.toml", status=1)
    code = FILLS.format([7]) + "open('tile.recorded.toml', 'w').write('[')"
    output = pack.under("record", code, status=1)
    rescued = Path(re.search(r"calls are in (\S+)\. ", output)[1])
    assert tomli.loads(rescued.read_text())["kernel"]["outside:fill"]["constants"]["N"] == 7
    shutil.rmtree(rescued.parent)


def test_no_launch_is_dropped_when_no_file_can_grow(pack):
    code = """
import resource
outside.launch(0, (1,), outside.fill, (Array(3), 0, 16))
resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
outside.launch(0, (1,), outside.fill, (Array(4), 0, 16))  # the same code, and another row
"""
    assert "2 calls of 1 kernel," in pack.under("record", code)


def test_a_file_past_the_limit_of_tile_toml_is_read_again(tmp_path):
    run = Recorded()
    run.add("m:k", ObservedCall((("C", constant("x" * (9 << 20), Place())),)), ["sm_90"])
    assert [save(tmp_path / "file.toml", run)[1] for _ in range(2)] == [1, 0]
