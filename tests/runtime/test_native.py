"""The C extension's memory: clean under sanitizers, and flat over a million launches."""

import dataclasses
import gc
import os
import shutil
import sys
import sysconfig
from contextlib import suppress
from pathlib import Path

import pytest

import tilebuild
from projects import REPOSITORY, run
from standin import STREAM0, Array, DLPackArray

pytestmark = pytest.mark.filterwarnings("ignore:tilebuild:RuntimeWarning")


@pytest.mark.slow
def test_under_address_and_undefined_behaviour_sanitizers(tmp_path, zoo):
    package = shutil.copytree(
        REPOSITORY / "tilebuild", tmp_path / "tilebuild", ignore=shutil.ignore_patterns("*.so")
    )
    flags = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-O1", "-g"]
    flags += ["-Wall", "-Wextra", "-Werror", f"-isystem{sysconfig.get_path('include')}"]
    sources = (package / "runtime/native").glob("*.c")
    run("gcc", *flags, "-shared", "-fPIC", *sources, "-o", package / "runtime/_native.abi3.so")
    runtimes = [
        run("gcc", f"-print-file-name={name}").strip() for name in ("libasan.so", "libstdc++.so.6")
    ]
    environment = {
        "LD_PRELOAD": " ".join(runtimes),
        "ASAN_OPTIONS": "detect_leaks=0",  # Python's own; the next test looks for ours
        "PYTHONMALLOC": "malloc",
        "PYTHONPATH": tmp_path,
    }
    names = "refusals", "choice", "torch"
    tests = [Path(__file__).with_name(f"test_{name}.py") for name in names]
    tests += [f"{tests[0].parent}/test_driver.py::test_threads_that_fill_one_table_at_once"]
    tests += [f"{__file__}::test_types_that_come_and_go"]
    # The build's child processes need no sanitizer, and run many times slower under one.
    script = (
        "import os, sys, pytest, tilebuild\n"
        "del os.environ['LD_PRELOAD'], os.environ['PYTHONMALLOC']\n"
        f"assert tilebuild.__file__.startswith({str(tmp_path)!r})\n"
        "os.environ['PYTHONPATH'] = ''; sys.path.remove(os.path.dirname(tilebuild.__path__[0]))\n"
        "sys.exit(pytest.main(sys.argv[1:]))"
    )
    output = run(
        sys.executable, "-Pc", script, "-qs", "-p", "no:cacheprovider", *tests, **environment
    )
    assert " passed" in output and "runtime error" not in output


def test_types_that_come_and_go(driver, zoo):
    out, before = Array(64, "int32"), driver.launches
    for number in range(5000):  # past every cache's size
        array = type("Fresh", (Array,), {})(64, "int32")
        tilebuild.launch(0, (1,), zoo.pair, ((number, array), out))
    with pytest.raises(tilebuild.NoVariantError):
        impostor = dataclasses.make_dataclass("Affine", ["source", "scale", "shift"], frozen=True)
        tilebuild.launch(0, (1,), zoo.affine, (impostor(Array(8), 1.0, 1), Array(8)))
    assert driver.launches == before + 5000


@pytest.mark.slow
def test_a_million_launches_leave_memory_and_reference_counts_flat(driver, zoo):
    from zoo.values import Affine

    out, ints, matrix = Array(4, "float64"), Array(64, "int32"), Array((16, 16), "int32")
    changing, exported, backwards = Array(1, "int32"), DLPackArray((8,)), Array(8, strides=[-1])
    interface, affine, items = (
        changing.__cuda_array_interface__,
        Affine(exported, 1.5, 2),
        [matrix] * 30,
    )
    watched = [out, ints, matrix, changing, interface, exported, backwards, affine, items, Array]
    watched += [zoo.scalars, zoo.sum_list, zoo.count, interface["typestr"], interface["data"]]
    failures = 0

    def launches(numbers):
        nonlocal failures
        for n in numbers:
            interface["shape"] = (n,)
            tilebuild.launch(STREAM0, (1 + n,), zoo.scalars, (out, n, n / 3, True, n << 20))
            tilebuild.launch(0, (1,), zoo.count, (changing, n, 16))
            tilebuild.launch(0, (1,), zoo.sum_rows, (matrix, changing, ints))
            if n % 8:
                tilebuild.launch(0, (1,), zoo.affine, (affine, exported))
            else:
                tilebuild.launch(0, (1,), zoo.sum_list, (items, matrix))
            try:
                tilebuild.launch(0, (1,), zoo.copy, (exported, backwards))
            except ValueError:
                failures += 1
            if n % 40 == 0:
                with suppress(tilebuild.NoVariantError):
                    tilebuild.launch(0, (1,), zoo.symbol, (out, f"never built {n}"))

    def state():
        gc.collect()
        resident = int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
        return resident, sys.getallocatedblocks(), [sys.getrefcount(thing) for thing in watched]

    for n in range(5000):  # fills the cache of the messages' parts, which holds the last 4,096
        with suppress(tilebuild.NoVariantError):
            tilebuild.launch(0, (1,), zoo.symbol, (out, f"not built {n}"))
    # Both counts follow the same launches. Two types may share a slot in the cache of recent types,
    # depending on their addresses, and the slot holds a reference to the one that was read last.
    launches(range(10_000))
    before, queued, keys = state(), driver.launches, len(zoo.sum_rows._tilebuild[0])
    launches(range(10_000, 210_000))
    after = state()
    assert (driver.launches - queued, failures, driver.allocations) == (800_000, 210_000, 0)
    assert after[0] - before[0] < 2 << 20
    assert after[1] - before[1] < 10_000  # a bounded cache holds up to 4,096 strings and numbers
    assert after[2] == before[2]
    assert len(zoo.sum_rows._tilebuild[0]) == keys


def test_an_empty_launch_gives_a_reference_to_none(zoo):
    before = sys.getrefcount(None)
    for _ in range(2000):
        tilebuild.launch(0, (0,), zoo.copy, ())
    assert abs(sys.getrefcount(None) - before) < 500
