"""An export in someone else's program."""

import ctypes
import shutil
import sys

import pytest

from exported import BAD_ARGUMENT, DRIVER_ERROR, OK, STRICT, Exported, export
from projects import FILL, FILL_TABLE, TESTS, run
from standin import GPU1, STREAM1, Array
from tilebuild.cli.main import main


@pytest.fixture
def built(project):
    project.configure(archs='"sm_80", "sm_90"', top='layouts = ["packed", "strided"]').build()
    return project


def guest(project, directory, *flags):
    sources = [export(project.root, directory / name, name) for name in ("one", "two")]
    command = "cc", "-std=c99", *STRICT, *flags, f"-I{directory}", TESTS / "export/guest.c"
    run(*command, *sources, "-o", directory / "guest", "-lm", "-ldl", "-pthread")
    return directory / "guest"


def test_two_exports_with_threads_and_with_no_driver(built, tmp_path):
    program = guest(built, tmp_path, "-O2")
    assert run(program) == "done"
    (tmp_path / "libcuda.so.1").write_text("so that no real driver is found")
    assert run(program, LD_LIBRARY_PATH=tmp_path).startswith("1: no NVIDIA driver was found")


@pytest.mark.slow
@pytest.mark.parametrize("sanitizer", ["address,undefined", "thread"])
def test_under_a_sanitizer(built, tmp_path, sanitizer):
    program = guest(built, tmp_path, "-g", f"-fsanitize={sanitizer}", "-fno-sanitize-recover=all")
    assert run("setarch", "-R", program, ASAN_OPTIONS="detect_leaks=0") == "done"


def test_it_compiles_as_cpp_and_is_reproducible(zoo_root, tmp_path):
    first = export(zoo_root, tmp_path / "a")
    moved = shutil.copytree(zoo_root, tmp_path / "moved")
    run(sys.executable, "-m", "tilebuild", "export", moved, "--prefix=demo", "-o", tmp_path / "b")
    run("diff", "-r", tmp_path / "a", tmp_path / "b")
    run("c++", "-std=c++17", *STRICT, "-x", "c++", "-c", first, "-o", tmp_path / "demo.o")


def test_streams_contexts_grids_and_failures(driver, built, tmp_path):
    demo, cuda = Exported(built.root, tmp_path), ctypes.CDLL("libcuda.so.1")
    here, there, current = Array(16), Array(16, base=GPU1), ctypes.c_size_t()
    assert demo.call("fill", (there, 16), stream=STREAM1) == OK and driver.device == 1
    cuda.cuCtxGetCurrent(ctypes.byref(current))
    assert current.value == 0x100
    assert demo.library.demo_preload(0) == OK
    loads, launches = driver.loads, driver.launches
    assert demo.call("fill", (here, 16)) == demo.call("fill", (Array(3), 16)) == OK
    assert demo.call("fill", (here, 16), grid=(0,)) == OK
    assert (driver.loads, driver.launches, driver.device) == (loads, launches + 2, 0)
    assert demo.call("fill", (here, 16), grid=(1, 65536)) == BAD_ARGUMENT
    driver.fail_with, driver.fail_in = 700, b"cuLaunchKernel"
    assert demo.call("fill", (here, 16)) == DRIVER_ERROR
    assert demo.error.startswith("cuLaunchKernel failed with 700")
    assert [demo.library.demo_available(device) for device in (0, 1, 2, -1)] == [1, 1, 0, 0]

    configs = ctypes.POINTER(ctypes.c_int64)()
    assert demo.library.demo_fill_configs(0, ctypes.byref(configs)) == 1 and configs[0] == 16


def test_any_name_gives_valid_c(project, tmp_path):
    arrays = ["int", "stream", "grid", "größe", "_", "errno", "NULL", "c", "tb_read", "int_"]
    kernels = ["preload", "naïve", "__x__", "float"]
    body = f"({', '.join(arrays)}, I: ct.Constant[int], new: ct.Constant):\n    pass\n"
    source = "import cuda.tile as ct\n" + "".join(f"@ct.kernel\ndef {k}{body}" for k in kernels)
    args = ", ".join(f'"{name}" = "int8[:]"' for name in arrays)
    table = f"args = {{ {args} }}\nconstants = {{ I = 1, new = '*/ \"??/' }}\n"
    project.configure("".join(f'[kernel."{k}"]\n{table}' for k in kernels), source).build()
    demo = Exported(project.root, tmp_path)
    assert demo.call("nau00efve", (*[Array(16, "int8")] * 10, 1, '*/ "??/')) == OK
    for compiler, language in ("cc", "c"), ("c++", "c++"):
        headers = "-include", "complex.h", "-include", "errno.h"
        run(compiler, *STRICT, *headers, "-x", language, "-fsyntax-only", tmp_path / "demo.h")


def test_what_is_left_out_is_named(zoo_root, project, tmp_path, capfd):
    export(zoo_root, tmp_path / "zoo")
    said = capfd.readouterr().err
    assert "sum_list is not exported: its parameter 'arrays' is a list" in said
    assert "number is not exported: its parameter 'C' is bool in one variant" in said

    source = FILL + FILL.replace("fill", "fill_")
    project.configure(FILL_TABLE + FILL_TABLE.replace("fill", "fill_"), source).build()
    assert main(["export", str(project.root), "--prefix=demo", "-o", str(tmp_path / "c")]) == 1
    assert "its C name, demo_fill, clashes with" in capfd.readouterr().err
    assert not (tmp_path / "c").exists()


def test_it_overwrites_only_its_own_files(built, tmp_path, capfd):
    (tmp_path / "CMakeLists.txt").write_text("project(mine)")
    for prefix, why in ("demo", "a directory of its own"), ("9 lives", "cannot start a C name"):
        assert main(["export", str(built.root), "--prefix", prefix, "-o", str(tmp_path)]) == 1
        assert why in capfd.readouterr().err
    assert (tmp_path / "CMakeLists.txt").read_text() == "project(mine)"
    assert not (tmp_path / "demo.h").exists()


def test_the_cpp_example(cpp_example):
    assert "launched matmul with tiles of 64 x 64, and softmax" in run(cpp_example)
