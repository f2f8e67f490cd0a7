"""`optimize` removes a heavy spill, and leaves alone what it must."""

import json

import pytest

from projects import REPOSITORY, variants_of

HEAVY = (REPOSITORY / "benchmarks/subjects/heavy.py").read_text()
OTHERS = """
chosen = ct.kernel(num_worker_warps=4)(_gemm)

@ct.kernel
def counting(a, b, out, count):
    _gemm(a, b, out)
    ct.atomic_add(count, 0, 1)

@ct.kernel
def light(out):
    ct.store(out, (0, 0), ct.zeros((8, 8), out.dtype))
"""
MATRICES = ", ".join(f'{name} = "float16[:, :]"' for name in ("a", "b", "out"))
TABLES = f"""
[kernel.gemm]
args = {{ {MATRICES} }}
[kernel.chosen]
args = {{ {MATRICES} }}
[kernel.counting]
args = {{ {MATRICES}, count = "int32[:]" }}
[kernel.light]
args = {{ out = "float16[:, :]" }}
"""
TOP = 'layouts = "packed"\noptimize = true'


def by_name(bundle):
    return {name.name: variant for name, _, variant in variants_of(bundle)}


@pytest.mark.slow
def test_only_a_heavy_spill_with_no_atomics_and_no_such_hint_is_changed(project):
    built = by_name(project.configure(TABLES, HEAVY + OTHERS, top=TOP).build())
    assert [name for name, variant in built.items() if variant.change] == ["gemm"]
    assert min(built[name].resources.stack for name in ("chosen", "counting")) > 1000


def test_a_change_is_shown_keeps_the_kernels_hints_and_can_be_turned_off(project):
    table = TABLES.partition("[kernel.chosen]")[0]
    gemm = by_name(project.configure(table, HEAVY, top=TOP).build())["gemm"]
    assert (gemm.resources.stack, gemm.hints) == (0, ())
    assert dict(gemm.change.hints) == {"num_worker_warps": 8}
    for command in ("plan",), ("inspect", "."):
        assert "it spilled 1," in project.cli(*command)
    assert len(json.loads(project.cli("plan", "--json").partition("\n}")[0] + "}")["changes"]) == 1
    # The live kernel asks for no hints, and its hit is not a slow one.
    project.python("""
        from PKG import kernels
        tilebuild.launch(0, (1,), kernels.gemm, (Array((256, 256), "float16"),) * 3)
        assert tilebuild.stats() == {"hits": 1, "slow": 0, "jit": 0, "misses": 0}
    """)
    plain = by_name(project.configure(table + "optimize = false", None, top=TOP).build())["gemm"]
    assert plain.change is None and plain.resources.stack > 1000
