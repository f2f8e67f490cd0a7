"""`activate = true`: an installed wheel serves a program that does not know of it."""

import sys
import sysconfig
import zipfile

import pytest

from projects import FILL, FILL_TABLE, TESTS, Project, run

PYPROJECT = """
[build-system]
requires = ["setuptools", "tilebuild"]
build-backend = "setuptools.build_meta"
[project]
name = "PKG"
version = "1"
scripts = { program = "program:work" }
[tool.setuptools]
packages = ["PKG"]
"""
PROGRAM = """
import multiprocessing, sys, standin

def work():
    standin.attach()
    from cuda.tile import launch
    import library
    launch(standin.STREAM0, (1,), library.fill, (standin.Array(64), 16))
    print(sys.modules["tilebuild"].stats() if "tilebuild" in sys.modules else "alone", flush=True)

if __name__ == "__main__":
    (child := multiprocessing.get_context("spawn").Process(target=work)).start()
    child.join(), work()
"""
PIP, UV = (sys.executable, "-m", "pip"), (sys.executable, "-m", "uv", "pip")
INSTALLERS = {
    "pip": lambda python, root: (*PIP, "--python", python, "install", *root.glob("dist/*.whl")),
    "uv": lambda python, root: (*UV, "install", "--python", python, *root.glob("dist/*.whl")),
    "editable": lambda python, root: (
        *(*PIP, "--python", python, "install", "--no-build-isolation", "-e", root),
    ),
}
SERVED = "{'hits': 1, 'slow': 0, 'jit': 0, 'misses': 0}\n"


@pytest.fixture
def installed(project, tmp_path):
    """Gives a function that installs the pack in an environment which sees this one's packages."""
    project.write("pyproject.toml", PYPROJECT)
    table = FILL_TABLE.replace("fill", '"library:fill"')
    project.configure(table, None, top='layouts = "packed"\nactivate = true')
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "env")
    python, [site] = tmp_path / "env/bin/python", tmp_path.glob("env/lib/*/site-packages")
    (site / "0.pth").write_text(f"import site; site.addsitedir({sysconfig.get_path('purelib')!r})")
    (site / "library.py").write_text(FILL), (site / "program.py").write_text(PROGRAM)
    (site / "tests.pth").write_text(str(TESTS))

    def install(installer="pip"):
        if installer == "embed":  # as after a backend that has no plugin
            (config := project.root / "tile.toml").rename(aside := tmp_path / "aside")
            project.write("pyproject.toml", PYPROJECT.replace(', "tilebuild"', ""))
        run(python, "-Pm", "build", "-wnx", cwd=project.root)
        if installer == "embed":
            aside.rename(config)
            run(python, "-m", "tilebuild", "embed", *project.root.glob("dist/*"), cwd=project.root)
        run(*INSTALLERS.get(installer, INSTALLERS["pip"])(python, project.root))
        return lambda *args, **options: run(python, *args, cwd=tmp_path, **options), site

    return install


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
