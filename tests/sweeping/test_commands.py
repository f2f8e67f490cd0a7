"""One script under `record` and `coverage`, on the pretend GPU."""

import json
import re
import sys
import tomllib

import pytest

import tilebuild
from projects import variants_of

LIBRARY = """
import cuda.tile as ct

@ct.kernel
def mean(x, N: ct.Constant[int], TILE: ct.Constant[int], MASKS: ct.Constant[bool]):
    tile = ct.load(x, (ct.bid(0),), (TILE,)) * (1.0 / N)
    if MASKS:
        tile = ct.where(ct.arange(TILE, dtype=ct.int32) < N, tile, 0.0)
    ct.store(x, (ct.bid(0),), tile)

def run(x):
    n = len(x)
    tile = 8 if 3001 <= n < 3004 else 16 if n < 700 else 64
    ct.launch(0, (ct.cdiv(n, tile),), mean, (x, n, tile, n % tile != 0))
"""
SWEEP = """
import cupy, library, tilebuild
def step(n):
    {before}
    library.run(cupy.zeros(n, "float32"))
tilebuild.sweep(step, n={sizes})
"""
QUICK = "--pretend=H100", "--points=200"


@pytest.fixture
def pack(rows_pack):
    rows_pack.write("library.py", LIBRARY)
    rows_pack.file = rows_pack.root / "tile.recorded.toml"

    def sweep(command, sizes, *options, before="pass", **expected):
        script = SWEEP.format(sizes=sizes, before=before)
        return rows_pack.under(command, script, *QUICK, *options, **expected)

    rows_pack.sweep = sweep
    return rows_pack


def test_a_range_is_served_by_few_variants_and_recording_again_changes_nothing(pack):
    everything = "range(1, 100_000)"
    assert "200 random points in a row needed no new variant" in pack.sweep("record", everything)
    text, variants = pack.file.read_text(), [v for *_, v in variants_of(pack.build())]
    assert {v.params[2].text for v in variants} == {"8", "16", "64"} and len(variants) < 20
    output = pack.sweep("coverage", everything, "--fail-on=unused")
    assert "that `record` did not draw" in output and "0 missed" in output
    assert "the longest stall" in output
    assert "all 1,000 points" in pack.sweep("coverage", "range(2500, 3500)")
    assert "this adds 0 variants" in pack.sweep("record", everything)
    assert pack.file.read_text() == text


@pytest.mark.slow
def test_a_miss_is_shown_once_with_its_count_and_smallest_point(pack):
    assert "it ran all 699 points" in pack.sweep("record", "range(1, 700)")
    pack.build()
    output = pack.sweep("coverage", "range(1, 3000)", status=1)
    assert "as at n=700" in output and output.count("miss: ") <= 4 and len(output) < 3000
    output = pack.sweep("coverage", "range(690, 710)", "--json", status=1)
    report = json.loads(output[output.index("{\n") :])
    assert report["launches"]["missed"] == 10 == sum(miss["count"] for miss in report["misses"])
    assert "this adds 0 " not in pack.sweep("record", "range(1, 3000)")
    pack.build()
    pack.sweep("coverage", "range(1, 3000)")


def test_a_step_that_raises_fails_the_command_and_keeps_the_rest(pack):
    output = pack.sweep("record", [5, 6, 7, 800], before="1 / (n - 6)", status=1)
    assert "raised at 1 of 4 points" in output and "n=6" in output and "ZeroDivision" in output
    assert "800" in pack.file.read_text()


def test_ctrl_c_keeps_what_was_found_and_claims_nothing(pack):
    stop = "if n == 40: raise KeyboardInterrupt"
    assert "claims nothing" in pack.sweep("record", "range(1, 99)", before=stop, status=130)
    assert "library:mean" in tomllib.loads(pack.file.read_text())["kernel"]


def test_a_call_that_the_jit_refuses_is_left_out(pack):
    refused = "library.ct.launch(0, (1,), library.mean, (cupy.zeros(48, 'f'), 48, 48, False))"
    assert "the JIT would refuse the call" in pack.sweep("record", [16], before=refused)
    assert {v.params[2].text for *_, v in variants_of(pack.build())} == {"16"}


def test_without_a_sweep_a_kept_size_and_a_hole_among_tiles_are_named(pack):
    pack.write("library.py", LIBRARY.replace("(1.0 / N)", "ct.static_eval(len(str(N)))"))
    code = """import cupy, library
for n, tile in (7, 16), (100, 32), (1001, 256):
    library.ct.launch(0, (1,), library.mean, (cupy.zeros(n, "f"), n, tile, False))"""
    output = pack.under("record", code, *QUICK)
    [size, hole] = [line for line in output.splitlines() if "warning" in line]
    assert " N" in size and "sweep" in size and "TILE" in hole and "64, 128" in hole


def test_a_misspelled_domain_is_named_before_any_point_runs():
    with pytest.raises(TypeError, match="cannot take lenght"):
        tilebuild.sweep(lambda length: 1 / 0, lenght=range(9))


def test_a_stopped_gate_claims_nothing(pack):
    pack.sweep("record", "range(1, 50)"), pack.build()
    stop = "if n == 9: raise KeyboardInterrupt"
    output = pack.sweep("coverage", "range(1, 50)", before=stop, status=130)
    assert "stopped after 9 points" in output and "all 49" not in output


def test_forgetting_pretend_gives_a_hint(pack):
    assert "--pretend H100" in pack.under(
        "record", "pass", LD_LIBRARY_PATH="", CUDA_VISIBLE_DEVICES=""
    )


def test_round_sizes_and_every_swept_point_get_full_speed(pack):
    matmul = """
import cupy, cuda.tile as ct
@ct.kernel
def product(a, b, c):
    ct.store(c, (0, 0), ct.load(a, (0, 0), (4, 16)) + ct.load(b, (0, 0), (4, 16)))
def run(M, N, K):
    ct.launch(0, (1,), product, tuple(cupy.empty(s, "e") for s in ((M, K), (K, N), (M, N))))
"""
    pack.write("library.py", matmul)
    head = "import library, tilebuild\n"
    sweep = head + "s = range(1, 4097)\ntilebuild.sweep(library.run, M=s, N=s, K=s)"
    pack.under("record", sweep, *QUICK), pack.build()
    real = "for s in (4096, 4096, 4096), (32, 4096, 4096), (100, 768, 768): library.run(*s)"
    pack.under("coverage", f"{sweep}\n{real}", *QUICK, "--fail-on=slow")


@pytest.mark.parametrize(
    ("before", "why"),
    [
        ("if n == 9: raise SystemExit(0)", "stopped by SystemExit"),
        ("if n == 9: __import__('os')._exit(0)", "ended in the middle"),
        ("library.run(cupy.zeros(5, 'f')) if n == 1 else 0\ntilebuild.sweep(step, n=[1])\n"
         "def step(n):\n    return", "launched no kernel"),
    ],
)  # fmt: skip
def test_the_gate_fails_on_a_sweep_that_did_not_run(pack, before, why):
    pack.sweep("record", "range(1, 50)"), pack.build()
    assert why in pack.sweep("coverage", "range(1, 50)", before=before, status=1)


def test_a_point_that_launches_nothing_does_not_count(pack):
    rare = "if n % 97 != 5: return"
    output = pack.sweep("record", "range(1, 10**6)", before=rare)
    ran, idle = (
        int(n.replace(",", "")) for n in re.search(r"(\S+) points \((\S+)", output).groups()
    )
    assert "200 random points in a row" in output and ran - idle >= 200
    pack.build()
    output = pack.sweep("coverage", "range(1, 10**6)", "--json", before=rare)
    [sweep] = json.loads(output[output.index("{\n") :])["sweeps"]
    assert sweep["points"]["served"] >= 200


def test_a_constant_that_needs_a_variant_for_each_point_is_named_and_can_be_excluded(pack):
    pack.write("library.py", LIBRARY.replace("(1.0 / N)", "ct.static_eval(len(str(N)))"))
    output = pack.sweep("record", "range(1, 10**6)", status=1)
    assert "its N took" in output and not pack.file.exists()
    file = pack.root / "tile.toml"
    file.write_text(re.search("`(exclude = .*?)`", output)[1] + "\n" + file.read_text())
    pack.sweep("record", "range(1, 10**6)")


@pytest.mark.slow
def test_the_advice_cures_the_misses_of_a_library_that_remembers(pack):
    remembering = LIBRARY.replace("def run", "best = {}\ndef run").replace(
        "tile = 8 if 3001 <= n < 3004 else 16 if n < 700 else 64",
        "tile = best.setdefault(0, 1 << n.bit_length() % 8)",
    )
    pack.write("library.py", remembering)
    pack.sweep("record", "range(1, 10**5)"), pack.build()
    output = pack.sweep("coverage", "range(1, 10**5)", status=1, TILEBUILD_MISSES="misses")
    assert "`tilebuild record --from misses`" in output and "remembers a choice" in output
    pack.cli("record", "--from", "misses"), pack.build()
    pack.sweep("coverage", "range(1, 10**5)")


@pytest.mark.slow
def test_ranks_with_uneven_shards_run_the_same_points(pack):
    script = """
        import torch, torch.distributed as dist, library, tilebuild
        dist.init_process_group("nccl")
        log = open(f"points{dist.get_rank()}", "w", buffering=1)
        def step(n):
            print(n, file=log)
            library.run(torch.empty(n, device="cuda").tensor_split(2)[dist.get_rank()].clone())
            dist.all_reduce(torch.ones(1, device="cuda"))
        tilebuild.sweep(step, n=range(2, 20001))
        dist.destroy_process_group()
    """
    torchrun = sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"
    torchrun += "--local-addr=127.0.0.1", pack.write("ranks.py", script)
    for command in "record", "coverage":
        pack.cli(command, *QUICK, "--", *torchrun)
        first, second = ((pack.root / f"points{rank}").read_text().split() for rank in (0, 1))
        assert first == second and len(first) > 200
        pack.build()
