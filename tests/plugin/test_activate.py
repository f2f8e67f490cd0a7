"""`activate = true`: an installed wheel serves a program that does not know of it."""

import json
import py_compile
import sys
import zipfile

import pytest

from projects import FILL, FILL_TABLE, Project, run

SERVED = "{'hits': 1, 'slow': 0, 'jit': 0, 'misses': 0}\n"


@pytest.mark.parametrize(
    "installer",
    ["pip", *(pytest.param(x, marks=pytest.mark.slow) for x in ("uv", "editable", "embed"))],
)
def test_an_unedited_program_uses_it_until_it_is_uninstalled(installed, project, installer):
    python, site = installed(installer)
    assert python("-m", "program", TILEBUILD_STRICT=1) == SERVED * 2
    assert run(site.parents[2] / "bin/program", TILEBUILD_STRICT=1) == SERVED
    python("-c", "import sys; assert not [m for m in sys.modules if m.startswith('tilebuild')]")
    python("-m", "pip", "uninstall", "-y", project.name)
    assert not [*site.glob(f"*{project.name}*")]
    assert python("-m", "program") == "alone\n" * 2


def test_a_pack_that_cannot_serve_warns_once_and_leaves_the_jit(installed, project):
    python, site = installed()
    once = "-c", "import program; program.work(), program.work()"
    assert "'hits': 0" in (output := python(*once, TILEBUILD_DISABLE=1)) and "Warn" not in output
    (site / "library.py").write_text(FILL.replace(", 5,", ", 55,"))
    output = python(*once)
    assert output.count("RuntimeWarning") == 1 and "'jit': 2" in output
    (site / project.name / "_tilebuild/manifest.json").write_text("{")
    output = python(*once)
    assert output.count("the JIT stays in use") == 1 and "'hits': 0" in output
    assert "BundleError" in python(*once, status=1, TILEBUILD_STRICT=1)


def test_the_gate_runs_an_installed_pack_and_another_beside_it(installed, project, tmp_path):
    python, site = installed()
    code = "import cupy, library as l\nl.ct.launch(0, (1,), l.fill, (cupy.zeros(64, 'f'), 16))"
    other = Project(tmp_path / "other").configure(
        FILL_TABLE.replace("fill", '"library:fill"'), None
    )
    python("-m", "tilebuild", "build", other.root)
    for package in project.name, other.root:
        gate = "-m", "tilebuild", "coverage", "--package", package, "--pretend", "H100"
        assert "1 launch served" in python(*gate, "--", site.parents[2] / "bin/python", "-c", code)


def test_the_gate_takes_only_the_kernels_that_the_installed_wheel_would(project):
    project.write("library.py", FILL), project.write("alias.py", FILL)
    table = FILL_TABLE.replace("fill", '"library:fill"')
    project.configure(table, None, top='layouts = "packed"\nactivate = true').build()
    code = "import cupy, library, alias\nfor m in library, alias:\n"
    code += "    m.ct.launch(0, (1,), m.fill, (cupy.zeros(64, 'f'), 16))"
    output = project.cli("coverage", "--pretend=H100", "--", sys.executable, "-c", code, status=1)
    assert "1 launch served, 0 slow, 1 missed" in output and "alias:fill is not prebuilt" in output


def test_verify_checks_the_startup_file_and_the_record(installed, project, tmp_path):
    python, site = installed()
    [wheel], verify = project.root.glob("dist/*.whl"), ("-m", "tilebuild", "verify", "--no-gpu")
    with zipfile.ZipFile(wheel) as old:
        files = {name: old.read(name) for name in old.namelist()}
    [pth], [record] = ([name for name in files if name.endswith(end)] for end in (".pth", "RECORD"))
    unlisted = b"".join(x for x in files[record].splitlines(True) if pth.encode() not in x)
    changes = {
        "would not activate": {pth: None, record: unlisted},
        "not what tilebuild writes": {pth: files[pth] + b"import os\n"},
        "not the file that RECORD lists": {f"{project.name}/__init__.py": b"import os\n"},
        "RECORD has no digest": {"more.py": b""},
    }
    for why, change in changes.items():
        with zipfile.ZipFile(tmp_path / wheel.name, "w") as new:
            for name, data in (files | change).items():
                data is None or new.writestr(name, data)
        assert why in python(*verify, tmp_path / wheel.name, status=1)
    (site / pth).unlink()
    assert "is missing" in python(*verify, project.name, status=1)


def test_doctor_says_when_the_pack_would_not_serve(installed, project, tmp_path):
    python, site = installed()
    doctor = "-m", "tilebuild", "doctor", project.name
    assert "and it loads" in python(*doctor)
    assert "TILEBUILD_DISABLE is set" in python(*doctor, status=1, TILEBUILD_DISABLE=1)
    # Python 3.15 calls what the .start file names, in place of the .pth file.
    [pth], [start] = (site.glob(f"_tilebuild_*.{suffix}") for suffix in ("pth", "start"))
    pth.unlink()
    assert "would not be activated" in python(*doctor, status=1)
    code = f"import pkgutil, program; pkgutil.resolve_name({start.read_text().strip()!r})()"
    assert python("-c", f"{code}; program.work()") == SERVED


def test_an_image_with_only_pyc_files_is_told_the_real_cause(installed):
    python, site = installed()
    py_compile.compile(site / "library.py", site / "library.pyc")
    (site / "library.py").unlink()
    said = python("-c", "import program; program.work()", status=1, TILEBUILD_STRICT=1)
    assert ".pyc" in said and "has changed" not in said


@pytest.mark.slow
def test_an_operator_makes_a_pack_from_the_miss_files(installed, project, tmp_path):
    python, site = installed()
    code = "import standin, library as l\nstandin.attach()\nfor _ in range(5):\n"
    code += "    l.ct.launch(0, (1,), l.fill, (standin.Array(64, 'e'), 16))"
    python("-c", code, TILEBUILD_MISSES="misses")
    [line] = (json.loads(file.read_text()) for file in tmp_path.glob("misses/*"))
    assert (line["pack"], line["version"], line["count"]) == (project.name, "1", 5)

    (more := tmp_path / "more").mkdir()
    tool = site.parents[2] / "bin/python", "-m", "tilebuild"
    run(*tool, "init", "--new", "more", "--archs", "sm_90", cwd=more)
    elsewhere = sys.executable, "-m", "tilebuild", "record", "--from", "../misses"
    assert "install that pack" in run(*elsewhere, cwd=more, status=1)
    run(*tool, *elsewhere[3:], cwd=more)
    run(tool[0], "-m", "pip", "install", "--no-build-isolation", "--no-deps", ".", cwd=more)
    python(
        "-c",
        code + "\n    l.ct.launch(0, (1,), l.fill, (standin.Array(64), 16))",
        TILEBUILD_STRICT=1,
    )
