"""A process has one libcuda: the stand-in, or with --gpu the real one."""

import compileall
import os
import re
import shutil
import sys
import tempfile
from pathlib import Path

import pytest

import standin
import tilebuild
from exported import export
from projects import REPOSITORY, Project, build_in_place, run

TESTS = Path(__file__).parent


def pytest_addoption(parser):
    parser.addoption("--gpu", action="store_true", help="run the tests that need a real GPU")


def pytest_configure(config):
    # The tests' child processes write no .pyc files, so each would compile tilebuild again.
    compileall.compile_dir(Path(tilebuild.__file__).parent, quiet=2)
    scratch = Path(tempfile.mkdtemp(prefix="tilebuild-tests-"))
    config.add_cleanup(lambda: shutil.rmtree(scratch))
    for name in [name for name in os.environ if name.startswith("TILEBUILD_")]:
        if name != "TILEBUILD_CACHE_DIR":
            del os.environ[name]
    os.environ.setdefault("TILEBUILD_CACHE_DIR", str(scratch / "cache"))
    os.environ.setdefault("CUDA_TILE_CACHE_DIR", str(scratch / "jit"))
    if not config.getoption("gpu"):
        config.driver = standin.attach(standin.build(scratch))
        os.environ["LD_LIBRARY_PATH"] = str(scratch)


def pytest_collection_modifyitems(config, items):
    reason = "needs a real GPU: run pytest --gpu"
    if config.getoption("gpu"):
        items[:] = [item for item in items if item.get_closest_marker("gpu")]
        try:
            tilebuild.runtime.driver.device(0)
            return
        except tilebuild.DriverError as error:
            reason = str(error)
    for item in items:
        if item.get_closest_marker("gpu"):
            item.add_marker(pytest.mark.skip(reason=reason))


@pytest.fixture
def driver(pytestconfig):
    """The stand-in's state. GPU 0, which is current, is sm_90, and GPU 1 is sm_80."""
    yield pytestconfig.driver
    pytestconfig.driver.fail_with = pytestconfig.driver.capturing = 0


@pytest.fixture(scope="session")
def zoo_root(tmp_path_factory):
    pytest.importorskip("cuda.tile", reason="builds kernels, so needs tilebuild[build]")
    root = shutil.copytree(TESTS / "fixtures/zoo", tmp_path_factory.mktemp("zoo") / "project")
    build_in_place(root, "--archs", tilebuild.runtime.driver.device(0).arch)
    sys.path.insert(0, str(root))
    return root


@pytest.fixture(scope="session")
def zoo(zoo_root):
    return tilebuild.load("zoo")


@pytest.fixture
def project(tmp_path, monkeypatch):
    """An empty project, whose package has a name of its own and can be imported."""
    monkeypatch.setattr(tilebuild.runtime.packages, "registered", ())
    monkeypatch.syspath_prepend(tmp_path / "project")
    return Project(tmp_path / "project")


@pytest.fixture
def rows_pack(project):
    """An empty pack for fixtures/library/rows.py. `under` runs code under a command."""
    shutil.copy(TESTS / "fixtures/library/rows.py", project.root)
    top = 'generalize = true\ninclude = "tile.recorded.toml"'
    project.configure("", None, archs='"sm_80", "sm_90"', top=top)

    def under(command, code, *options, **expected):
        script = project.write("workload.py", code)
        return project.cli(command, *options, "--", sys.executable, script, **expected)

    project.under = under
    return project


@pytest.fixture
def cpp_example(tmp_path):
    """The program of examples/cpp. Its sample has only the kernels and the dtype that it uses."""
    sample = shutil.copytree(REPOSITORY / "sample_pkg", tmp_path / "sample")
    top, *tables = re.split(r"(?m)^(?=\[kernel\.)", (sample / "tile.toml").read_text())
    used = (table for table in tables if table.startswith(("[kernel.matmul]", "[kernel.softmax]")))
    text = re.sub(r"T = \[.*?]", 'T = "float32"', top + 'layouts = "packed"\n' + "".join(used))
    (sample / "tile.toml").write_text(text)
    build_in_place(sample, "--archs", tilebuild.runtime.driver.device(0).arch)
    root = shutil.copytree(REPOSITORY / "examples/cpp", tmp_path / "cpp")
    export(sample, root / "kernels", "sample")
    run(sys.executable, "-m", "cmake", "-S", root, "-B", root / "build")
    run(sys.executable, "-m", "cmake", "--build", root / "build")
    return root / "build/scores"
