"""What an application around a pack sees: which, available, preload, scopes, logs and freezing."""

import json
import logging
import shutil
import sys

import pytest

import tilebuild
from projects import FILL, PRELUDE, TESTS, run
from standin import GPU1, STREAM1, Array


@pytest.fixture
def built(project):
    project.configure(top='layouts = ["packed", "strided"]').build()
    return project


def test_which_loads_nothing_and_agrees_with_launch(built, driver):
    before = driver.launches, driver.loads
    for fill in built.load().fill, built.module().fill:
        found = tilebuild.which(0, fill, (Array(64), 16))
        assert found == (f"{built.name}.kernels:fill", "packed", {}, {"TILE": 16})
        assert tilebuild.which(0, fill, (Array(64, strides=[2]), 16)).layout == "strided"
        assert tilebuild.which(0, fill, (Array(64), 32)) is None
        assert tilebuild.which(STREAM1, fill, (Array(64, base=GPU1), 16)) is None
    assert (driver.launches, driver.loads) == before


def test_available(built):
    assert tilebuild.available(built.name)
    assert not any(tilebuild.available(built.name, device) for device in (1, 7))
    assert not tilebuild.available("json") and not tilebuild.available("no_such_package")
    code = "import tilebuild\nassert tilebuild.available('PKG') is False"
    built.python(code, prelude="", LD_LIBRARY_PATH="", CUDA_VISIBLE_DEVICES="")


def test_after_preload_a_launch_opens_and_loads_nothing(built):
    built.python("""
        import sys, warnings
        from PKG import kernels
        warnings.simplefilter("ignore")
        tilebuild.preload("PKG")
        loads, opened = driver.loads, []
        sys.addaudithook(lambda event, args: event == "open" and opened.append(args[0]))
        for fill in tilebuild.load("PKG").fill, kernels.fill:
            for array in Array(64), Array(64, strides=[2]):
                tilebuild.launch(0, (1,), fill, (array, 16))
        assert (opened, driver.loads, driver.launches) == ([], loads, 4), opened
    """)


def test_preload_finds_a_damaged_file_and_a_missing_arch(built):
    with pytest.raises(tilebuild.NoVariantError, match="add sm_80"):
        tilebuild.preload(built.name, device=1)
    next(built.place.glob("*.fatbin")).write_bytes(b"cut")
    assert "cut short" in built.python("tilebuild.preload('PKG')", status=1)


@pytest.mark.filterwarnings("ignore:tilebuild")
def test_the_log_has_each_new_choice_and_each_miss(built, caplog):
    caplog.set_level(logging.DEBUG, "tilebuild")
    fill = built.load().fill
    for array in Array(64), Array(64), Array(64, strides=[2]):
        tilebuild.launch(0, (1,), fill, (array, 16))
    with pytest.raises(tilebuild.NoVariantError):
        tilebuild.launch(0, (1,), fill, (Array(64), 8))
    assert [record.levelname for record in caplog.records] == ["DEBUG", "DEBUG", "INFO", "INFO"]
    assert "(packed)" in caplog.messages[0] and "cuda-tile 1.9" in caplog.messages[0]


def test_a_scoped_pack_leaves_other_kernels_to_the_jit(built):
    built.write("users.py", FILL.replace("5", "6"))
    code = """
        import warnings, cuda.tile as ct, cuda.tile.tune as tune
        warnings.simplefilter("error")
        passed = []
        ct.launch = tune.exhaustive_search = lambda *args, **options: passed.append(args)
        tilebuild.activate("PKG", scoped=True)
        import users, PKG.kernels as own
        pinned = Array(64, base=standin.PINNED), 16
        ct.launch("any stream", (1,), users.fill, pinned)
        ct.tune.exhaustive_search([1], 0, None, users.fill, None)
        ct.launch(0, (1,), own.fill, (Array(64), 16))
        assert passed[0] == ("any stream", (1,), users.fill, pinned) and len(passed) == 2
        assert driver.launches == 1
        ct.launch(0, (1,), own.fill, (Array(64), 32))
    """
    assert "forbids the JIT" in built.python(code, status=1, TILEBUILD_STRICT=1)


LOOKALIKE = (
    FILL
    + """
import shutil

def has_compiler():
    return shutil.which("no-such-tileiras") is not None

def run(out):
    if has_compiler():
        ct.launch(0, (1,), fill, (out, 16))
"""
)


def test_a_library_that_looks_for_the_compiler(project):
    project.write("outside.py", LOOKALIKE)
    project.configure("", None, top='include = "tile.recorded.toml"')
    override = (
        "import tilebuild, outside\noutside.has_compiler = lambda: tilebuild.available('PKG')"
    )
    project.write("PKG/__init__.py", "import tilebuild\ntilebuild.activate(__name__)\n" + override)

    def under(command, imports, status=0):
        script = project.write("s.py", f"import cupy, {imports}\noutside.run(cupy.zeros(64))")
        return project.cli(
            command, "--pretend", "H100", "--", sys.executable, script, status=status
        )

    under("record", "PKG, outside")
    project.build()
    assert "never reached" not in under("coverage", "PKG, outside")
    output = under("coverage", "outside", status=1)
    assert "never reached: outside:fill" in output and "looks for tileiras" in output


def test_export_kernel_is_reported(built):
    code = """
import io, cuda.tile as ct, cuda.tile.compilation as cc, PKG.kernels as own
ct.launch(0, (1,), own.fill, (Array(64), 16))
try:
    cc.export_kernel(own.fill, [], io.BytesIO(), gpu_code="sm_90", output_format="cubin")
except Exception:
    pass
"""
    command = "--", sys.executable, built.write("s.py", PRELUDE + code)
    built.configure(top='layouts = "packed"\nactivate = true').build()
    [miss] = json.loads(built.cli("coverage", "--json", *command, status=1))["misses"]
    assert "compiles outside the pack" in miss["why"]
    assert "compiles outside the pack" in built.cli("record", *command)


def test_a_gpu_that_cutile_does_not_support(built):
    output = built.python(
        """
        import PKG.kernels as own
        driver.capability[0] = 75
        loaded = tilebuild.load("PKG").fill
        launch = lambda kernel: lambda: tilebuild.launch(0, (1,), kernel, (Array(64), 16))
        preload = lambda: tilebuild.preload("PKG")
        for call in launch(own.fill), launch(loaded), loaded.configs, preload:
            try:
                call()
            except tilebuild.NoVariantError as error:
                print(error)
    """,
        TILEBUILD_STRICT=1,
    )
    assert output.count("cuTile does not support sm_75") == 4 and "tile.toml" not in output


APPLICATION = (
    PRELUDE
    + """
import PKG.kernels as own
for fill in tilebuild.load("PKG").fill, own.fill:
    tilebuild.launch(0, (1,), fill, (Array(64), 16))
print("launches:", driver.launches)
"""
)


def test_a_package_in_a_zip(built, tmp_path):
    archive = shutil.make_archive(tmp_path / "app", "zip", built.root, built.name)
    code = APPLICATION.replace("PKG", built.name)
    environment = {"PYTHONPATH": f"{archive}:{TESTS}", "TILEBUILD_STRICT": 1}
    assert "launches: 2" in run(sys.executable, "-c", code, cwd=tmp_path, **environment)


@pytest.mark.slow
def test_a_pyinstaller_build_with_a_helper_from_another_package(project, tmp_path):
    pytest.importorskip("PyInstaller")
    project.write("helpers/__init__.py", "def five():\n    return 5\n")
    kernels = "from helpers import five\n" + FILL.replace(", 5,", ", five(),")
    (built := project.configure(kernels=kernels)).cli("build")
    left_out = [
        f"--exclude-module={name}" for name in ("torch", "jax", "scipy", "setuptools", "pytest")
    ]
    command = sys.executable, "-m", "PyInstaller", "--distpath", tmp_path / "dist", *left_out
    built.run(*command, "--paths", TESTS.parent, built.write("app.py", APPLICATION))
    shutil.rmtree(built.root)
    assert "launches: 2" in run(tmp_path / "dist/app/app", cwd=tmp_path, TILEBUILD_STRICT=1)
