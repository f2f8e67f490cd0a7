import importlib
import shutil
import sys

import pytest

import tilebuild
from projects import REPOSITORY, build_in_place


@pytest.fixture(scope="session")
def torch():
    return pytest.importorskip("torch")


@pytest.fixture(scope="session")
def cupy():
    return pytest.importorskip("cupy")


@pytest.fixture(scope="session")
def sample(tmp_path_factory):
    """The installed sample_pkg, which needs no compiler; failing that, one built for this GPU."""
    if not getattr(importlib.util.find_spec("sample_pkg"), "origin", None):
        root = shutil.copytree(REPOSITORY / "sample_pkg", tmp_path_factory.mktemp("sample") / "p")
        build_in_place(root, "--archs", tilebuild.runtime.driver.device(0).arch)
        sys.path.insert(0, str(root / "src"))
    return importlib.import_module("sample_pkg")
