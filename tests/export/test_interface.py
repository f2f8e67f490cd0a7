"""What a C or CMake user meets: the configs' sizes, factories, macros and installing."""

import sys

import pytest

from exported import STRICT, export
from projects import run

LIBRARY = """
import functools, cuda.tile as ct

@ct.kernel
def norm(x, BLOCK_SIZE: ct.Constant[int], COLUMNS: ct.Constant[int]):
    ct.store(x, (0,), ct.load(x, (0,), (BLOCK_SIZE,)) / COLUMNS)
    if COLUMNS == BLOCK_SIZE:  # so this variant keeps it
        ct.store(x, (1,), ct.zeros((BLOCK_SIZE,), x.dtype))

@functools.cache
def adding(tile: int):
    @ct.kernel
    def add(x):
        ct.store(x, (0,), ct.load(x, (0,), (tile,)) + 1)
    return add

def scaling(by: float):
    @ct.kernel
    def scale(x):
        ct.store(x, (0,), ct.load(x, (0,), (16,)) * by)
    return scale
"""
CALLS = """
import cupy, library, cuda.tile as ct
for block, columns in (64, 40), (64, 64), (256, 129), (256, 200):
    ct.launch(0, (1,), library.norm, (cupy.zeros(columns, "f"), block, columns))
    ct.launch(0, (1,), library.adding(block), (cupy.zeros(256, "f"),))
for by in 1.0, -1.0, 0.0:
    ct.launch(0, (1,), library.scaling(by), (cupy.zeros(256, "f"),))
"""
PROGRAM = """
#define BLOCK_SIZE 7
#include <stdio.h>
#include "demo.h"
int main(void) {
    const demo_norm_sized_config *configs;
    size_t count = demo_norm_sized_configs(0, &configs);
    for (size_t i = 0; i < count; i++)
        printf("%d for %d to %d\\n", (int)configs[i].BLOCK_SIZE_value,
               (int)configs[i].COLUMNS_least, (int)configs[i].COLUMNS_most);
    int64_t length = 256;
    tb_array x = {(void *)((uintptr_t)1 << 44), TB_FLOAT32, 1, &length, NULL};
    tb_grid grid = {1, 1, 1};
    for (int tile = 64; tile <= 256; tile *= 2) printf("%d ", demo_adding(NULL, grid, tile, &x));
    for (int i = -1; i <= 1; i++) printf("%d ", demo_scaling(NULL, grid, i, &x));
    printf("%d", demo_scaling(NULL, grid, -0.0, &x));
    return BLOCK_SIZE - 7;
}
"""
PRINTED = "64 for 40 to 64\n256 for 129 to 200\n0 2 0 0 0 0 2"


@pytest.fixture
def exported(rows_pack):
    rows_pack.write("library.py", LIBRARY)
    rows_pack.under("record", CALLS, "--pretend", "H100")
    rows_pack.build("--archs", "sm_90")
    export(rows_pack.root, rows_pack.root / "kernels")
    rows_pack.write("user/main.c", PROGRAM.replace("\\\\", "\\"))
    return rows_pack.root


def test_configs_have_their_sizes_and_a_factory_is_one_function(exported):
    sources = "user/main.c", "kernels/demo.c", "-lm", "-ldl", "-pthread"
    run("cc", *STRICT, "-Ikernels", *sources, cwd=exported)
    assert run(exported / "a.out") == PRINTED


def test_the_cmake_file_of_a_longer_prefix_is_not_replaced(project):
    project.configure().build()
    project.cli("export", "--prefix=demo2", "-oc")
    assert "nothing was written" in project.cli("export", "--prefix=demo", "-oc", status=1)


@pytest.mark.slow
def test_it_installs_for_find_package(exported):
    (exported / "user/CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.16)\nproject(user C)\nfind_package(demo REQUIRED)\n"
        "add_executable(main main.c)\ntarget_link_libraries(main demo::demo)\n"
    )
    cmake, prefix = (sys.executable, "-m", "cmake"), f"-DCMAKE_INSTALL_PREFIX={exported}/prefix"
    run(*cmake, "-Skernels", "-Bk", prefix, cwd=exported)
    run(*cmake, "--build", "k", "--target", "install", cwd=exported)
    run(*cmake, "-Suser", "-Bu", prefix, cwd=exported)
    run(*cmake, "--build", "u", cwd=exported)
    assert run(exported / "u/main") == PRINTED
