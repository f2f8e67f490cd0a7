"""A slow call that repeats moves to the JIT's code, and no launch waits for the compiler."""

import pytest

from projects import PRELUDE

START = f"""{PRELUDE}
import os, sys, threading, time, warnings, cuda.tile as ct
from PKG import kernels
warnings.simplefilter("ignore")
tilebuild.activate("PKG")

def launch(array=Array(64, strides=[2]), stream=0):
    ct.launch(stream, (1,), kernels.fill, (array, 16))
    return tilebuild.stats()

def compiling():
    return [thread for thread in threading.enumerate() if thread.name == "tilebuild-jit"]
"""


@pytest.fixture
def built(project):
    project.configure(top='layouts = ["packed", "strided"]').build()
    project.child = lambda code, **x: project.python(
        code, START, CUDA_TILE_CACHE_DIR=project.root, **x
    )
    return project


def test_it_moves_once_the_code_is_ready_and_fast_calls_stay(built):
    built.child("""
        launch(), launch()
        assert not compiling()
        assert launch()["slow"] == 3 and compiling()
        compiling()[0].join()
        launch(), launch(), launch(Array(64))
        assert driver.launches == 6
        assert tilebuild.stats() == {"hits": 1, "slow": 3, "jit": 2, "misses": 0}, tilebuild.stats()
    """)


@pytest.mark.parametrize("variable", [{"TILEBUILD_BACKGROUND": 0}, {"TILEBUILD_STRICT": 1}])
def test_it_can_be_turned_off(built, variable):
    code = "[launch() for _ in range(9)]\nassert not compiling() and launch()['slow'] == 10"
    built.child(code, **variable)


def test_a_capture_takes_the_jits_code_at_once(built):
    built.child("driver.capturing = 1\nassert launch(stream=standin.STREAM0)['jit'] == 1")


def test_a_compiler_that_hangs_holds_up_no_launch_fork_or_exit(built):
    script = (
        '#!/bin/sh\ncase "$*" in *--gpu-name*) echo $$ >pid; exec sleep 500;; esac\nexec {} "$@"'
    )
    built.child(f"""
        from cuda.tile import _compile
        real = _compile._find_compiler_bin()
        open("slow", "w").write({script!r}.format(real.path)), os.chmod("slow", 0o755)
        real.path = os.path.abspath("slow")
        while not os.path.exists("pid"):
            launch(), time.sleep(0.01)
        assert launch()["jit"] == 0
        if not os.fork():
            sys.exit(launch()["jit"])
        assert os.wait()[1] == 0
    """)
    assert not (built.root / "/proc" / (built.root / "pid").read_text().strip()).exists()


def test_a_kernel_whose_globals_change_meanwhile_is_not_compiled_from_the_new_ones(built):
    built.write(
        "PKG/kernels.py",
        (built.directory / "kernels.py").read_text().replace(" 5,", " V,") + "V = 5",
    )
    built.build()
    built.child("""
        from cuda.tile import _compile
        with _compile._compiler_lock:
            launch(), launch(), launch()
            kernels.V, [thread] = 6, compiling()
        thread.join()
        kernels.V = 5
        assert launch()["jit"] == 0
    """)
