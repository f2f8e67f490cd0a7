"""Packs made on the pretend GPU, run on the real one beside the JIT."""

import json
import random
import sys
import warnings

import pytest
from cuda.bindings import runtime

import generated
import tilebuild
from projects import TESTS, run, variants_of
from tilebuild.cutile import hooks
from tilebuild.pretend.cards import CARDS
from tilebuild.pretend.machine import Machine
from tilebuild.pretend.properties import attributes
from tilebuild.runtime import driver

pytestmark = pytest.mark.gpu


@pytest.fixture
def card():
    return "--pretend", driver.device(0).arch


@pytest.mark.parametrize("seed", range(12))
def test_lifted_kernels_equal_the_jit(project, torch, seed):
    kernels, rng, arch = generated.kernels(seed, 30), random.Random(seed), driver.device(0).arch
    generated.build(project, kernels).build("--archs", arch, "--jobs=2")
    built, compared = project.load(), 0
    for kernel in (kernel for kernel in kernels if kernel.name in built):
        x = (torch.arange(32, device="cuda") * 7).to(getattr(torch, kernel.dtype))
        for values in kernel.calls(rng, 16):
            ours, theirs = (torch.zeros(32, device="cuda", dtype=torch.float64) for _ in range(2))
            try:
                tilebuild.launch(0, (2,), built[kernel.name], (x, ours, *values))
            except tilebuild.NoVariantError:
                continue
            jit = getattr(project.module(), kernel.name)
            hooks.jit().launch(0, (2,), jit, (x, theirs, *values))  # it must not refuse a hit
            assert repr(ours.tolist()) == repr(theirs.tolist()), (kernel, values)
            compared += 1
    print(f"{compared} launches were equal")
    assert compared > 150


def test_a_search_drops_a_candidate_that_never_ends(project, torch):
    source = """
        import cuda.tile as ct
        @ct.kernel
        def wait(flag, out, UNTIL: ct.Constant[int]):
            while ct.atomic_add(flag, 0, 0) != UNTIL:
                pass
            ct.store(out, (0,), ct.full((16,), 7, out.dtype))
    """
    table = (
        '[kernel.wait]\nargs = { flag = "int32[:]", out = "int32[:]" }\nconstants.UNTIL = [0, 1]'
    )
    project.configure(table, source).build("--archs", driver.device(0).arch)
    code = """
        import tilebuild, torch, cuda.tile as ct
        tilebuild.activate("PKG")
        from PKG.kernels import wait
        flag, out = (torch.zeros(16, device="cuda", dtype=torch.int32) for _ in range(2))
        args = lambda until: (flag, out, until)
        result = ct.tune.exhaustive_search(
            [1, 0], 0, lambda _: (1,), wait, args, single_run_timeout_sec=1
        )
        [(config, kind, _)] = result.failures
        assert (result.best.config, config, kind.__name__) == (0, 1, "TileLaunchTimeoutError")
        assert out.tolist() == [7] * 16
    """
    project.python(code, prelude="", TILEBUILD_STRICT=1)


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
    assert any(variant.kind == "single-pass" for *_, variant in variants_of(bundle))
    check = """
import tilebuild
tilebuild.load("PKG")
for sizes in (0, 3), (1, 1), (5, 9), (9, 9), (10, 9), (64, 7), (-2, 1), (33, 500):
    assert tilebuild.which(0, rows.persistent, (torch.empty(16).int().cuda(), *sizes))
    assert torch.equal(run(tilebuild.launch, *sizes), run(ct.launch, *sizes)), sizes
"""
    rows_pack.python(launches + check, prelude="", TILEBUILD_STRICT=1)


def test_the_table_of_answers_is_this_gpus(torch, cupy):
    if driver.device(0).arch != "sm_90":
        pytest.skip("the table is an H100's")
    table = json.loads((TESTS / "pretend/answers.json").read_text())
    assert json.loads(run(sys.executable, TESTS / "pretend/questions.py")) == table


def test_the_pretend_card_has_the_real_ones_attributes(torch):
    card = next((c for c in CARDS.values() if c.name == torch.cuda.get_device_name(0)), None)
    if card is None:
        pytest.skip("this card cannot be pretended")
    known = dict(attributes(Machine(card)))
    asked = {n: getattr(runtime.cudaDeviceAttr, f"cudaDevAttr{n}") for n in known}
    assert known == {n: runtime.cudaDeviceGetAttribute(a, 0)[1] for n, a in asked.items()}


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


def test_a_factorys_closure_and_a_read_stride_equal_the_jit(project, torch):
    source = """
        import cuda.tile as ct
        def make(n):
            whole, rest, scale = n // 64, n // 64 * 64, 1 / n
            @ct.kernel
            def k(x, out):
                i = ct.arange(64, dtype=ct.int32)
                for c in range(whole):
                    ct.scatter(out, c * 64 + i, ct.gather(x, (0, c * 64 + i)) * scale + x.strides[0])
                ct.scatter(out, rest + i, ct.gather(x, (0, rest + i), check_bounds=rest != n - 64) / n)
            return k
    """
    table = (
        '[kernel.make]\nfactory.n = [70, 200]\nargs = { x = "float32[:, :]", out = "float32[:]" }'
    )
    project.configure(table, source, top='generalize = true\nlayouts = ["aligned", "strided"]')
    project.build("--archs", driver.device(0).arch)
    for n in 1, 63, 70, 100, 129, 1001, 4096:
        x, kernel = torch.randn(1, n, device="cuda"), project.module().make(n)
        ours, theirs = torch.zeros(2, 4096, device="cuda")
        assert tilebuild.which(0, kernel, (x, ours[:n]))
        with warnings.catch_warnings(action="ignore"):
            tilebuild.launch(0, (1,), kernel, (x, ours[:n]))
        hooks.jit().launch(0, (1,), kernel, (x, theirs[:n]))
        assert torch.equal(ours, theirs) and ours.any(), n
