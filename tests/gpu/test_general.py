"""Packs made on the pretend GPU, run on the real one beside the JIT."""

import json
import sys

import pytest
from cuda.bindings import runtime

import generated
import tilebuild
from projects import TESTS, run, variants_of
from tilebuild.cutile import hooks
from tilebuild.pretend.cards import CARDS
from tilebuild.runtime import driver

pytestmark = pytest.mark.gpu


@pytest.fixture
def card():
    return "--pretend", driver.device(0).arch


@pytest.mark.parametrize("seed", range(12))
def test_lifted_kernels_equal_the_jit_at_the_ends_of_their_ranges(project, torch, seed):
    ct = pytest.importorskip("cuda.tile")
    kernels = {kernel.name: kernel for kernel in generated.kernels(seed, 30)}
    bundle = generated.build(project, kernels.values()).build(
        "--archs", driver.device(0).arch, "--jobs=2"
    )
    compared = set()
    for name, _, variant in variants_of(bundle):
        lifted = [getattr(param, "lifted", None) for param in variant.params[2:]]
        if not any(lifted):
            continue
        n, m = (
            generated.ends(values) if values else [int(param.text)] * 2
            for values, param in zip(lifted[:2], variant.params[2:], strict=False)
        )
        s = 0.3 if lifted[2] else variant.params[4].value()
        x = (torch.arange(16, device="cuda") * 7).to(getattr(torch, kernels[name.name].dtype))
        usual = 7 if lifted[0] else n[0], 3 if lifted[1] else m[0]
        for values in {usual, *zip(n, m, strict=True)}:
            ours, theirs = (torch.zeros(16, device="cuda", dtype=torch.float64) for _ in range(2))
            try:
                hooks.jit().launch(
                    0, (1,), getattr(project.module(), name.name), (x, theirs, *values, s)
                )
            except (ct.TileError, OverflowError):  # the JIT has no result for this value
                continue
            tilebuild.launch(0, (1,), project.load()[name], (x, ours, *values, s))
            assert repr(ours.tolist()) == repr(theirs.tolist()), (kernels[name.name], values)
            compared.add((name, values))
    print(f"{len(compared)} calls of {len({name for name, _ in compared})} kernels")
    assert len(compared) > 40


def test_a_persistent_loop_equals_the_jit_with_one_pass_and_with_several(rows_pack, card, torch):
    launches = """
import cuda.tile as ct, rows, torch
def run(launch, tiles, blocks):
    x = torch.arange(16 * 600, device="cuda", dtype=torch.int32)
    launch(0, (blocks,), rows.persistent, (x, tiles, blocks))
    return x
"""
    rows_pack.under("record", launches + "run(ct.launch, 4, 4), run(ct.launch, 20, 8)", *card)
    bundle = rows_pack.build("--archs", card[1])
    assert bundle.entry("rows:persistent").compared == ((1, 2),)
    check = """
import tilebuild
tilebuild.load("PKG")
for sizes in (0, 3), (1, 1), (5, 9), (9, 9), (10, 9), (64, 7), (-2, 1), (33, 500):
    assert tilebuild.which(0, rows.persistent, (torch.empty(16).int().cuda(), *sizes))
    assert torch.equal(run(tilebuild.launch, *sizes), run(ct.launch, *sizes)), sizes
"""
    rows_pack.python(launches + check, prelude="", TILEBUILD_STRICT=1)


def test_the_pretend_gpu_gives_the_real_layouts(card, torch, cupy, tmp_path):
    def layouts(*prefix):
        output = run(*prefix, sys.executable, TESTS / "fixtures/library/catalogue.py", cwd=tmp_path)
        return json.loads(next(line for line in output.splitlines() if line.startswith("{")))

    real, pretended = layouts(), layouts(sys.executable, "-m", "tilebuild", "record", *card, "--")
    unlike = [(case, real[case], pretended[case]) for case in real if real[case] != pretended[case]]
    assert not unlike, str(unlike)


def test_the_pretend_card_has_the_real_ones_attributes(torch):
    card = next((c for c in CARDS.values() if c.name == torch.cuda.get_device_name(0)), None)
    if card is None:
        pytest.skip("this card cannot be pretended")
    asked = {n: getattr(runtime.cudaDeviceAttr, f"cudaDevAttr{n}") for n in card.attributes}
    assert card.attributes == {n: runtime.cudaDeviceGetAttribute(a, 0)[1] for n, a in asked.items()}


def test_a_first_launch_inside_a_capture_after_preload(rows_pack, card, torch):
    sweep = "import torch, rows\nfor n in 2, 3: rows.scaled(torch.ones(n, 256).cuda(), 1.0)"
    rows_pack.under("record", sweep, *card)
    rows_pack.build("--archs", card[1])
    code = """
        import tilebuild, torch
        tilebuild.activate("PKG")
        import rows
        x = torch.randn(501, 256, device="cuda")
        tilebuild.preload("PKG")
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            y = rows.scaled(x, 3.0)
        graph.replay()
        assert torch.equal(y, x * 3)
    """
    rows_pack.python(code, prelude="", TILEBUILD_STRICT=1)


def test_cutile_call_with_no_compiler(rows_pack):
    pytest.importorskip("jax")
    code = """
import jax, numpy as np, rows
for shape in {}:
    x = np.random.rand(*shape).astype("float32")
    expected = x * 3
    expected[:4, :64] += len(x)
    np.testing.assert_array_equal(jax.jit(rows.for_jax)(x), expected)
"""
    small = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    rows_pack.under("record", code.format([(2, 64), (3, 128)]), **small)
    rows_pack.build("--archs", driver.device(0).arch)
    prelude = "import tilebuild, cuda.tile._compile as c\nc.compile_cubin = None\n"
    prelude += "tilebuild.activate('PKG')\n"
    new = code.format([(2, 64), (37, 192), (1, 63), (5, 101)])
    rows_pack.python(new, prelude=prelude, TILEBUILD_STRICT=1, **small)
    assert " 0 misses" in rows_pack.under("coverage", new, **small)
