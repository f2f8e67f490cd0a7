"""Real builds through real front ends."""

import os
import re
import shutil
import sys
import sysconfig
import tarfile
import zipfile
from pathlib import Path

import pytest

from projects import FILL, FILL_TABLE, REPOSITORY, run
from tilebuild.cli.main import main

HOST = os.uname().machine
PYPROJECT = """
[build-system]
requires = ["setuptools", "tilebuild[build]"]
build-backend = "setuptools.build_meta"
[project]
name = "PKG"
version = "1"
dependencies = ["tilebuild>=0.1"]
"""
LAUNCH = """
import importlib.util, types, tilebuild
assert {compiler} == bool(importlib.util.find_spec("cuda.tile"))
array = dict(shape=(16,), typestr="<f4", data=(1 << 44, False))
args = types.SimpleNamespace(__cuda_array_interface__=array), 16
tilebuild.launch(0, (1,), tilebuild.load("{name}").fill, args)
print("launched")
"""
PIP = sys.executable, "-m", "pip"
UV = sys.executable, "-m", "uv"


@pytest.fixture
def package(project):
    project.write("pyproject.toml", PYPROJECT)
    return project.configure()


def wheel_of(root, status=0, **environment):
    """Built without isolation, which is quick. Gives the output if the build is to fail."""
    shutil.rmtree(root / "dist", ignore_errors=True)
    command = sys.executable, "-Pm", "build", "--wheel", "--no-isolation", "--skip-dependency-check"
    output = run(*command, cwd=root, status=status, **environment)
    wheels = list(root.glob("dist/*.whl"))
    assert len(wheels) == (status == 0)
    return output if status else wheels[0]


def bundle_files(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return {
            Path(name).name: archive.read(name)
            for name in archive.namelist()
            if "/_tilebuild/" in name
        }


def to_src_layout(project):
    (project.root / "src").mkdir()
    project.directory = project.directory.rename(project.root / "src" / project.name)
    project.place = project.directory / "_tilebuild"


def new_environment(path, *options):
    run(sys.executable, "-m", "venv", "--without-pip", *options, path)
    return path / "bin/python"


def test_tilebuild_is_one_abi3_wheel(links):
    [wheel] = links.iterdir()
    assert "-cp311-abi3-" in wheel.name
    names = set(zipfile.ZipFile(wheel).namelist())
    shipped = ["runtime/_native.abi3.so", "runtime/_native.pyi", "py.typed", "tile.schema.json"]
    assert {f"tilebuild/{name}" for name in [*shipped, "watching/site/sitecustomize.py"]} <= names


@pytest.mark.slow
def test_pip_wheel_in_isolation_then_a_run_with_no_compiler(package, links, tmp_path):
    run(*PIP, "wheel", "--no-deps", "-w", tmp_path / "out", "-f", links, package.root)
    [wheel] = (tmp_path / "out").iterdir()
    assert wheel.name == f"{package.name}-1-py3-none-manylinux_2_17_{HOST}.whl"
    assert not package.place.exists()
    package.build()
    assert bundle_files(wheel) == package.files()

    python = new_environment(tmp_path / "clean")
    run(*PIP, "--python", python, "install", "-f", links, wheel)
    assert run(python, "-Ic", LAUNCH.format(compiler=False, name=package.name)) == "launched\n"
    script = python.with_name("tilebuild")
    for target in wheel, package.name:
        assert run(script, "verify", target, cwd=tmp_path).endswith(
            "ok: 1 variant, 1 loaded on a GPU\n"
        )
    assert "fill" in run(script, "inspect", wheel)
    assert "cannot build kernels" in run(script, "doctor", package.name, cwd=tmp_path)
    assert "needs the extra `tilebuild[build]`" in run(script, "build", package.root, status=1)


@pytest.mark.slow
def test_uv_build_in_isolation_with_a_src_layout(package, links):
    to_src_layout(package)
    run(*UV, "build", "--find-links", links, "--python", sys.executable, cwd=package.root)
    assert len(bundle_files(next(package.root.glob("dist/*.whl")))) == 4


def test_an_sdist_has_the_config_and_builds_the_wheel(package):
    package.write("tools/rows.toml", FILL_TABLE)
    package.configure("", top="include = ['tools/rows.toml']").build()
    run(
        sys.executable,
        "-Pm",
        "build",
        "--no-isolation",
        "--skip-dependency-check",
        cwd=package.root,
    )
    with tarfile.open(next(package.root.glob("dist/*.gz"))) as sdist:
        names = {name.partition("/")[2] for name in sdist.getnames()}
    assert {"tile.toml", "tools/rows.toml"} <= names
    assert not any("_tilebuild/" in name for name in names)
    assert bundle_files(next(package.root.glob("dist/*.whl"))) == package.files()


@pytest.mark.parametrize("mode", ["lenient", "strict"])
def test_an_editable_install(package, tmp_path, mode):
    to_src_layout(package)
    python = new_environment(tmp_path / "env")
    [site] = tmp_path.glob("env/lib/*/site-packages")
    (site / "outer.pth").write_text(
        f"import site; site.addsitedir({sysconfig.get_path('purelib')!r})"
    )
    options = "--no-deps", "--no-build-isolation", f"--config-settings=editable_mode={mode}"
    run(python, "-m", "pip", "install", *options, "-e", package.root, cwd=tmp_path)
    for _ in range(2):
        assert (package.place / "manifest.json").exists()
        assert run(python, "-Ic", LAUNCH.format(compiler=True, name=package.name)) == "launched\n"
        package.write("src/PKG/kernels.py", FILL.replace("5", "6"))
        package.build()


def test_beside_a_cmdclass_and_a_c_extension_that_the_kernels_need(package):
    package.write("PKG/commands.py", """
        from setuptools.command.build import build
        from setuptools.command.bdist_wheel import bdist_wheel
        class Build(build):
            def run(self):
                super().run()
                open(f"{self.build_lib}/PKG/built.txt", "w").close()
        class Wheel(bdist_wheel):
            def finalize_options(self):
                self.build_number = "7"
                super().finalize_options()
    """)  # fmt: skip
    package.write("native.c", """
        #include <Python.h>
        static PyModuleDef module = {PyModuleDef_HEAD_INIT, "PKG.native"};
        PyMODINIT_FUNC PyInit_native(void) { return PyModule_Create(&module); }
    """)  # fmt: skip
    package.write("PKG/kernels.py", "from PKG import native" + FILL)
    package.write("pyproject.toml", PYPROJECT + """[tool.setuptools]
packages = ["PKG"]
cmdclass = { build = "PKG.commands.Build", bdist_wheel = "PKG.commands.Wheel" }
ext-modules = [{ name = "PKG.native", sources = ["native.c"] }]
""")  # fmt: skip
    wheel = wheel_of(package.root)
    assert "-1-7-cp3" in wheel.name and len(bundle_files(wheel)) == 4
    assert f"{package.name}/built.txt" in zipfile.ZipFile(wheel).namelist()
    other = "aarch64" if HOST == "x86_64" else "x86_64"
    assert "Set TILEBUILD_HOST" in wheel_of(package.root, status=1, TILEBUILD_HOST=other)


def test_a_setup_py_whose_build_skips_the_kernels_gives_no_wheel(package):
    wheel_of(package.root)
    package.write("setup.py", """
        from setuptools import setup
        from setuptools.command.build import build
        class Build(build):
            def run(self):
                self.run_command("build_py")
        setup(cmdclass={"build": Build}, packages=["PKG"])
    """)  # fmt: skip
    assert "the wheel would lack its kernels" in wheel_of(package.root, status=1)


def test_a_failed_kernel_gives_no_wheel_and_old_files_never_leak(package):
    package.write(
        "pyproject.toml",
        PYPROJECT + "[tool.setuptools]\npackages = ['PKG']\npackage-data.PKG = ['**/*']",
    )
    package.build()
    first = bundle_files(wheel_of(package.root))
    package.configure(FILL_TABLE.replace("16", "24"))
    output = wheel_of(package.root, status=1)
    assert "power of two" in output and "Traceback" not in output
    package.configure(FILL_TABLE.replace("16", "32"))
    assert bundle_files(wheel_of(package.root)).keys() & first.keys() == {"manifest.json"}


def test_a_deleted_module_does_not_live_on_in_the_build_directory(package):
    helper = package.write("PKG/helper.py", "")
    package.write("PKG/kernels.py", "import PKG.helper" + FILL)
    wheel_of(package.root)
    helper.unlink()
    assert f"No module named '{package.name}.helper'" in wheel_of(package.root, status=1)


def test_an_include_from_outside_the_project_is_refused(package):
    package.write("../rows.toml", FILL_TABLE)
    package.configure("", top="include = '../rows.toml'")
    assert "an sdist cannot hold ../rows.toml" in wheel_of(package.root, status=1)


def test_without_tile_toml_nothing_is_done_or_imported(package):
    (package.root / "tile.toml").unlink()
    package.write(
        "setup.py",
        "import setuptools, sys\nsetuptools.setup()\nassert 'tilebuild' not in sys.modules",
    )
    wheel = wheel_of(package.root)
    assert wheel.name.endswith("py3-none-any.whl") and not bundle_files(wheel)


@pytest.mark.slow
def test_wheels_are_reproducible(package, tmp_path):
    package.configure(FILL_TABLE.replace("16", "[16, 32, 64]"), archs="80, 90", top="")
    elsewhere = shutil.copytree(package.root, tmp_path / "another place")
    wheels = [
        wheel_of(
            root,
            SOURCE_DATE_EPOCH=1700000000,
            TILEBUILD_JOBS=jobs,
            TILEBUILD_CACHE_DIR=tmp_path / cache,
        ).read_bytes()
        for root, jobs, cache in [(package.root, 1, "a"), (elsewhere, 3, "b"), (elsewhere, 2, "a")]
    ]
    assert wheels[0] == wheels[1] == wheels[2]
    with zipfile.ZipFile(next(elsewhere.glob("dist/*.whl"))) as archive:
        assert not any(tmp_path.name.encode() in archive.read(name) for name in archive.namelist())


def test_a_cross_build_is_tagged_for_its_host(package):
    other = "aarch64" if HOST == "x86_64" else "x86_64"
    wheel = wheel_of(package.root, TILEBUILD_HOST=other)
    assert wheel.name.endswith(f"py3-none-manylinux_2_17_{other}.whl")
    assert main(["verify", str(wheel)]) == 0


@pytest.mark.slow
def test_tilebuild_installs_from_a_git_url(links, tmp_path):
    source = shutil.copytree(links.parent / "source", tmp_path / "repository")
    identity = "-c", "user.name=test", "-c", "user.email=test@example.com"
    for command in ("init",), ("add", "."), (*identity, "commit", "-m", "test"):
        run("git", *command, cwd=source)
    python = new_environment(tmp_path / "env")
    run(*PIP, "--python", python, "install", "--no-deps", f"git+file://{source}")
    assert run(python, "-Im", "tilebuild", "--version") == "tilebuild 0.4.0\n"


def test_building_into_the_source_tree_deletes_nothing(package):
    package.write("setup.py", "import setuptools\nsetuptools.setup(packages=['PKG'])")
    for _ in range(2):
        run(sys.executable, "setup.py", "build", "--build-lib", ".", cwd=package.root)
        assert (package.directory / "kernels.py").read_text() == FILL
        assert (package.place / "manifest.json").exists()


def test_the_documented_cibuildwheel_settings_build_one_wheel_that_takes_no_repair(package):
    page = (REPOSITORY / "docs/ci.md").read_text()
    [settings] = re.findall(r"\[tool\.cibuildwheel\].*?(?=```)", page, re.DOTALL)
    package.write("pyproject.toml", PYPROJECT + settings)
    wheel = wheel_of(package.root)
    assert not wheel.name.endswith("none-any.whl")  # which cibuildwheel refuses
    assert "no ELF" in package.run(sys.executable, "-m", "auditwheel", "repair", wheel, status=1)
    command = sys.executable, "-m", "cibuildwheel", "--platform=linux", "--print-build-identifiers"
    assert package.run(*command).split() == [f"cp312-manylinux_{HOST}"]
