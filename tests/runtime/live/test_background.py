"""A slow call that repeats moves to the JIT's code, and no launch waits for the compiler."""

import pytest

from projects import FILL, PRELUDE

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


def test_a_call_that_only_the_jit_tells_from_a_moved_one_is_launched(project):
    table = '[kernel.fill]\nargs = { out = "float32[:, :]" }\nconstants = { TILE = 16 }'
    kernels = FILL.replace("(ct.bid(0),)", "(0, 0)").replace("(TILE,)", "(1, TILE)")
    project.configure(table, kernels, top='layouts = ["packed", "strided"]').build()
    code = """
        row, other = (Array((1, 64), strides=[stride, 2]) for stride in (128, 130))
        launch(row), launch(row), launch(row), compiling()[0].join()
        launch(row), launch(row)
        assert launch(other) == {"hits": 0, "slow": 4, "jit": 2, "misses": 0}
        assert driver.launches == 6
        [thread.join() for thread in compiling()]
        launch(other)
        assert launch(row)["jit"] == 4
    """
    project.python(code, START, CUDA_TILE_CACHE_DIR=project.root)


def test_a_kernel_that_reads_an_object_which_may_hide_a_change_stays(built):
    source = (
        FILL.replace(" 5,", " ct.static_eval(V.value),") + "class Box: pass\nV = Box()\nV.value = 5"
    )
    built.write("PKG/kernels.py", source)
    built.build()
    built.child("[launch() for _ in range(9)]\nassert not compiling() and launch()['slow'] == 10")


ENUMS = """
import enum, cuda.tile as ct

class First:
    class Mode(enum.Enum): A = 1

class Second:
    class Mode(enum.Enum): A = 1

@ct.kernel
def fill(out, MODE: ct.Constant):
    ct.store(out, (0,), ct.full((16,), 5 if MODE == First.Mode.A else 6, out.dtype))
"""


def test_constants_that_print_alike_are_compiled_apart(project):
    project.write("PKG/kernels.py", ENUMS)
    code = """
        from tilebuild.cutile import background
        twin = background.twin_of(kernels.fill, lambda: True)
        for mode in kernels.First.Mode.A, kernels.Second.Mode.A:
            try:
                jit(0, (1,), twin, (Array(64), mode))
                sys.exit(f"it had code for {type(mode).__qualname__}")
            except background.Compile:
                [thread.join() for thread in compiling()]
            jit(0, (1,), twin, (Array(64), mode))
            assert type(mode).__qualname__.split(".")[0].encode() in driver.symbol
    """
    start = START.replace('tilebuild.activate("PKG")', "jit = ct.launch")
    project.python(code, start, CUDA_TILE_CACHE_DIR=project.root)
