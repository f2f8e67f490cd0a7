"""`exclude`, and the variants that a build may do without."""

import json

import pytest

import tilebuild
from projects import FILL, FILL_TABLE, variants_of
from standin import Array
from tilebuild.bundle.exclusion import Exclusion
from tilebuild.bundle.identity import KernelId

BROKEN = FILL + FILL.replace("fill", "odd") + FILL.replace("fill", "eight")
TABLES = FILL_TABLE + FILL_TABLE.replace("fill", "odd").replace("16", "48")
TABLES += FILL_TABLE.replace("fill", "eight").replace("float32", "float8_e5m2")


def test_the_line_that_a_failed_build_prints_makes_it_pass(project, capfd):
    top = 'layouts = "packed"\nexclude = "other.*"'
    line = project.configure(TABLES, BROKEN, "80, 90", top).failure(capfd).splitlines()[-1]
    assert line == (
        'exclude = ["other.*", { kernel = "PKG.kernels:eight", archs = ["sm_80"] }, '
        '"PKG.kernels:odd"]'
    )
    bundle = project.configure(TABLES, BROKEN, "80, 90", f'layouts = "packed"\n{line}').build()
    built = {(name.name, arch) for name, arch, _ in variants_of(bundle)}
    assert built == {("fill", "sm_80"), ("fill", "sm_90"), ("eight", "sm_90")}
    assert "skipped" not in (said := capfd.readouterr().err) and "has no row" not in said


def test_a_build_of_some_archs_advises_to_exclude_only_those(project, capfd):
    project.configure(TABLES, BROKEN, "80, 90", 'layouts = "packed"\nexclude = []')
    said = project.failure(capfd, "--archs=sm_80")
    assert "in place of the old one" in said
    assert '{ kernel = "PKG.kernels:eight", archs = ["sm_80"] }' in said


def test_a_factory_is_excluded_by_its_name_even_if_its_arguments_have_none():
    made = KernelId("library:make.<locals>.fill")
    assert Exclusion("library:make").names(made) and not Exclusion("library:mak").names(made)


def test_an_exclusion_for_another_arch_excuses_no_kernel_of_another_library(rows_pack):
    rows_pack.write("library.py", FILL), rows_pack.write("other.py", FILL.replace("5", "6"))
    code = "import cupy, library, other\nfor m in {}:\n"
    code += "    m.ct.launch(0, (1,), m.fill, (cupy.zeros(16, 'f'), 16))"
    rows_pack.under("record", code.format("[library]"), "--pretend=H100")
    settings = (file := rows_pack.root / "tile.toml").read_text()
    for arch, status in ("sm_80", 1), ("sm_90", 0):
        line = f'exclude = [{{ kernel = "other:fill", archs = ["{arch}"] }}]'
        file.write_text(f"activate = true\n{line}\n{settings}")
        rows_pack.build()
        rows_pack.under("coverage", code.format("library, other"), "--pretend=H100", status=status)


def test_an_excluded_kernel_goes_to_the_jit_and_passes_the_gate(rows_pack, monkeypatch):
    rows_pack.write("library/__init__.py", FILL)
    rows_pack.write("library/more.py", FILL.replace("5", "6"))
    code = "import cupy, library, library.more\nfor m in library, library.more:\n"
    code += "    m.ct.launch(0, (1,), m.fill, (cupy.zeros(16, 'f'), 16))"
    rows_pack.under("record", code, "--pretend=H100")
    file = rows_pack.root / "tile.toml"
    file.write_text('exclude = ["library.more.*", "library:fil"]\n' + file.read_text())
    assert "`exclude` names library:fil, and no such" in rows_pack.cli("build")
    output = rows_pack.under("coverage", code, "--pretend=H100", "--json")
    report = json.loads(output[output.index("{\n") :])
    assert report["excluded"] == {"library.more:fill": 1} and "using the JIT" not in output
    assert report["launches"] == {"served": 1, "slow": 0, "missed": 0}
    strict = rows_pack.under("coverage", code, "--pretend=H100", status=1, TILEBUILD_STRICT=1)
    assert "since `exclude` in tile.toml names it" in strict


@pytest.mark.parametrize("value", ['"fill"', '"m:*"', "[3]", '{ archs = "sm_90" }', '"PKG.*"'])
def test_a_bad_exclusion_is_named(project, capfd, value):
    assert "exclude" in project.configure(top=f"exclude = {value}").failure(capfd)


def test_a_single_pass_that_does_not_compile_gives_way_to_the_loop(project, capfd):
    source = """
        import cuda.tile as ct
        @ct.kernel
        def triangle(steps, out, ROWS: ct.Constant[int], PROGRAMS: ct.Constant[int]):
            for i in range(ct.bid(0), ROWS, PROGRAMS):
                total = ct.zeros((16,), ct.float32)
                for j in range(ct.atomic_xchg(steps, i, 0)):
                    total = total * 0.5 + i
                ct.store(out, (i,), total)
    """
    table = """
        [kernel.triangle]
        args = { steps = "int32[16n]", out = "float32[16n]" }
        together = { ROWS = [4, 8], PROGRAMS = [132, 108] }
        swept = true
    """
    bundle = project.configure(table, source, top="generalize = true").build()
    assert "left out" in capfd.readouterr().err
    assert sorted(v.kind for *_, v in variants_of(bundle)) == ["any-layout", "general"]
    args = Array(16, "int32"), Array(64), 4, 132
    assert tilebuild.which(0, project.load().triangle, args).layout == "seen"


def test_a_build_fails_if_its_plan_would_serve_a_row_slowly(project, capfd, monkeypatch):
    from tilebuild.builder.plan import planner

    whole = planner.prioritized
    monkeypatch.setattr(
        planner, "prioritized", lambda x: whole({s: v for s, v in x.items() if v.layout != "seen"})
    )
    project.configure(FILL_TABLE.replace("[:]", "[16n]"), top="generalize = true")
    assert "this row would be a slow launch" in project.failure(capfd)
