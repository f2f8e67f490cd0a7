"""A server's processes: none opens a GPU that is not its own, and each can say how it is doing."""

import pytest

# No context is current, as in a process that has not used a GPU yet.
BARE = """
import ctypes, standin, tilebuild
driver = standin.State.in_dll(cuda := ctypes.CDLL("libcuda.so.1"), "standin")
"""


@pytest.fixture
def built(project):
    project.configure(archs='"sm_80"').build()
    return project


def test_available_leaves_the_driver_as_a_fork_needs_it(built):
    code = """
        answers = tilebuild.available("PKG"), tilebuild.available("PKG", 1)
        print(*answers, driver.inits, driver.opened)
    """
    assert built.python(code, BARE) == "False True 0 0\n"
    assert built.python(code, BARE, LOCAL_RANK=1) == "True True 0 0\n"


@pytest.mark.parametrize("how", ["LOCAL_RANK", "context"])
def test_preload_opens_the_ranks_own_gpu_alone(built, how):
    choose = "cuda.cuCtxSetCurrent(ctypes.c_size_t(0x101))\n" * (how == "context")
    code = choose + "tilebuild.preload('PKG')\nassert driver.loads and not driver.opened & 1"
    built.python(code, BARE, **{"LOCAL_RANK": 1} if how == "LOCAL_RANK" else {})


def test_doctor_opens_one_gpu(project):
    project.configure(archs='"sm_80", "sm_90"').build()
    code = "from tilebuild.cli.main import main\nassert main(['doctor', 'PKG']) == 0\n"
    project.python(code + "assert driver.opened == 2", BARE, LOCAL_RANK=1)


def test_the_report_is_plain_data_for_each_pack_and_kernel(project):
    project.configure().build()
    project.python("""
        import contextlib, json
        assert tilebuild.report() == {"packs": {}, "kernels": {}}
        tilebuild.activate("PKG")
        for tile in 16, 16, 32:
            with contextlib.suppress(tilebuild.NoVariantError):
                tilebuild.launch(0, (1,), tilebuild.load("PKG").fill, (Array(64), tile))
        assert json.loads(json.dumps(tilebuild.report())) == {
            "packs": {"PKG": {"version": None, "serves_gpu": True}},
            "kernels": {"PKG.kernels:fill": {"hits": 2, "slow": 0, "jit": 0, "misses": 1}},
        }, tilebuild.report()
        tilebuild.runtime.packages.give_up("PKG")  # as when it is found damaged
        assert not tilebuild.report()["packs"]["PKG"]["serves_gpu"]
    """)


def test_torch_compile_traces_none_of_the_runtime(project):
    project.configure().build()
    project.python("""
        import torch, cuda.tile as ct
        from torch._dynamo.utils import counters
        from PKG import kernels
        tilebuild.activate("PKG")

        def step(x):
            ct.launch(0, (1,), kernels.fill, (array, 16))
            return x.cos()

        array = Array(64)
        torch.compile(step, backend="eager")(torch.ones(4))
        assert tilebuild.stats()["hits"] == 1 and counters["frames"]["total"] < 5, counters
    """)
