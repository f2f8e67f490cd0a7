"""On ordinary calls the default ladder gives the compiler all that the JIT would."""

import io

import pytest
from cuda.tile import compilation as cc

import tilebuild
from projects import REPOSITORY, launched
from standin import GPU0, Array
from tilebuild.builder.compile.cubin import resources_in

pytestmark = pytest.mark.filterwarnings("ignore:tilebuild:RuntimeWarning")

SAMPLE = (REPOSITORY / "sample_pkg/src/sample_pkg/kernels.py").read_text()
# The ladder pads with zeros, so the JIT must too.
SAMPLE = SAMPLE.replace("(TILE, TILE))))", "(TILE, TILE), padding_mode=ZERO)))")
TABLES = """
[kernel.transpose]
args = { x = "float16[:, :]", out = "float16[:, :]" }
constants = { TILE = 64 }
[kernel.matmul]
args = { A = "float16[:, :]", B = ["float16[:, :]", "float16[::1, :]"], C = "float16[:, :]" }
constants = { TM = 32, TN = 32, TK = 32 }
"""


def matrices(*shapes):
    """Compact and apart. "T" after a shape makes a transposed view."""
    return [
        Array((rows, columns), "float16", [1, rows] if flipped else None, base=GPU0 + (n << 30))
        for n, (rows, columns, *flipped) in enumerate(shapes)
    ]


CALLS = [
    ("transpose", "leading", (*matrices((511, 512), (512, 511)), 64)),
    ("transpose", "trailing", (*matrices((512, 511), (511, 512)), 64)),
    ("transpose", "contiguous", (*matrices((511, 511), (511, 511)), 64)),
    ("matmul", "leading", (*matrices((512, 512), (512, 511, "T"), (512, 511)), 32, 32, 32)),
    ("matmul", "first", (*matrices((512, 512), (512, 511), (512, 511)), 32, 32, 32)),
    ("matmul", "trailing", (*matrices((512, 511), (511, 512), (512, 512)), 32, 32, 32)),
    ("transpose", "first-transposed", (*matrices((512, 512, "T"), (512, 512)), 64)),
    ("matmul", "first-transposed", (*matrices((512, 512, "T"), *[(512, 512)] * 2), 32, 32, 32)),
    ("matmul", "first-transposed", (*matrices(*[(512, 512, "T")] * 2, (512, 512)), 32, 32, 32)),
]


@pytest.mark.slow
def test_odd_pitches_and_transposes_take_the_registers_and_shared_memory_of_the_jit(
    project, driver
):
    project.configure(TABLES, SAMPLE, top="").build()
    for name, rung, args in CALLS:
        tilebuild.launch(0, (1,), getattr(project.load(), name), args)
        variant, kernel = launched(driver, project.name), getattr(project.module(), name)
        convention, cubin = cc.CallingConvention.cutile_python_v1(), io.BytesIO()
        signature = cc.KernelSignature.from_kernel_args(kernel, args, convention)
        cc.export_kernel(kernel, [signature], cubin, gpu_code="sm_90", output_format="cubin")
        [jit] = resources_in(cubin.getvalue()).values()
        assert (variant.layout, variant.resources) == (rung, jit), name
