"""`embed` for other backends' wheels, and bundles that their source has moved on from."""

import shutil
import sys
import zipfile

import pytest

from projects import FILL

PYPROJECT = """
[build-system]
requires = ["{backend}"]
build-backend = "{backend}.{module}"
[project]
name = "PKG"
version = "1"
dependencies = ["tilebuild>=0.1"]
"""
LAUNCH = "tilebuild.launch(0, (1,), tilebuild.load('PKG').fill, (Array(64), 16))"


def make_wheel(project):
    project.run(sys.executable, "-m", "build", "--wheel", "--no-isolation")
    [wheel] = project.root.glob("dist/*")
    return wheel


@pytest.fixture
def hatch(project):
    project.write("pyproject.toml", PYPROJECT.format(backend="hatchling", module="build"))
    return project.configure()


@pytest.mark.slow
def test_hatchling(hatch, tmp_path):
    plain = make_wheel(hatch)
    before = plain.read_bytes()
    assert "tilebuild embed" in hatch.cli("verify", plain, status=1)
    config = hatch.root / "tile.toml"
    config.write_text((text := config.read_text()).replace("16", "17"))
    hatch.cli("embed", plain, status=1)
    assert [*plain.parent.iterdir()] == [plain] and plain.read_bytes() == before

    config.write_text(text)
    hatch.write("PKG/kernels.py", "raise SystemExit('the checkout was imported')")
    hatch.cli("embed", plain, "-w", tmp_path / "copy")
    hatch.cli("embed", plain)
    [wheel] = plain.parent.iterdir()
    assert "py3-none-manylinux_2_17_" in wheel.name
    hatch.cli("embed", plain)
    assert wheel.read_bytes() == (tmp_path / "copy" / wheel.name).read_bytes()
    hatch.cli("verify", wheel)
    hatch.run(
        sys.executable, "-m", "wheel", "unpack", "-d", tmp_path / "site", wheel
    )  # checks RECORD
    hatch.python(f"import sys\nsys.path.insert(0, '{tmp_path}/site/PKG-1')\n{LAUNCH}")

    hatch.write("PKG/kernels.py", edited := FILL.replace("5", "6"))
    hatch.run(sys.executable, "-m", "build", "--wheel", "--no-isolation")
    hatch.cli("embed", plain, wheel, "-w", tmp_path / "copy")
    newer = zipfile.ZipFile(tmp_path / "copy" / wheel.name)
    assert newer.read(f"{hatch.name}/kernels.py").decode() == edited

    config.unlink()
    assert "tilebuild embed dist/*.whl" in hatch.cli("init")


def test_a_wheel_with_a_c_extension_keeps_its_tag(project):
    project.write("pyproject.toml", PYPROJECT.format(backend="setuptools", module="build_meta"))
    extension = "setuptools.Extension('PKG.c', ['c.c'])"
    project.write("setup.py", f"import setuptools\nsetuptools.setup(ext_modules=[{extension}])")
    module = 'static PyModuleDef m = {PyModuleDef_HEAD_INIT, "c"};'
    init = "PyMODINIT_FUNC PyInit_c(void) { return PyModule_Create(&m); }"
    project.write("c.c", f"#include <Python.h>\n{module}\n{init}")
    project.write("PKG/kernels.py", "from . import c\n" + FILL)
    wheel = make_wheel(project)
    project.configure(kernels=None)
    assert "Give the wheel's CPU" in project.cli("embed", wheel, "--host", "aarch64", status=1)
    project.cli("embed", wheel)
    assert [*wheel.parent.iterdir()] == [wheel]
    assert any(name.endswith(".so") for name in zipfile.ZipFile(wheel).namelist())
    project.cli("verify", wheel)


@pytest.mark.parametrize(
    ("file", "old", "new"), [("PKG/kernels.py", "5", "6"), ("tile.toml", "= 16", "= [16, 32]")]
)
def test_an_edit_makes_a_bundle_in_place_stale(project, file, old, new):
    project.configure().build()
    assert "stale" not in project.python(LAUNCH)
    path = project.root / file.replace("PKG", project.name)
    path.write_text(path.read_text().replace(old, new))
    assert project.python(f"{LAUNCH}\n{LAUNCH}").count(f"`tilebuild build {project.root}`") == 1
    for command in "verify", "doctor":
        assert f"{path.name} changed" in project.cli(command, project.name, status=1)
    project.build()
    assert "stale" not in project.python(LAUNCH)


def test_an_edit_is_noticed_after_pycache_was_removed(project):
    project.configure().build()
    shutil.rmtree(project.directory / "__pycache__")
    (file := project.directory / "kernels.py").write_text(file.read_text().replace("5", "6"))
    assert "stale: kernels.py changed" in project.python(LAUNCH)


def test_a_renamed_module_makes_it_stale(project):
    project.configure().build()
    (project.directory / "kernels.py").rename(project.directory / "other.py")
    assert "kernels.py changed" in project.cli("verify", ".", status=1)


def test_new_source_with_old_fatbins_fails_verify(hatch):
    hatch.build()
    hatch.write("PKG/kernels.py", FILL.replace("5", "6"))
    assert "kernels.py changed" in hatch.cli("verify", make_wheel(hatch), status=1)
