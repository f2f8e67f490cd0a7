import shutil
import sys

import pytest

from projects import REPOSITORY, run


@pytest.fixture(scope="session")
def links(tmp_path_factory):
    """A directory with tilebuild's own wheel, built from its sdist."""
    root = tmp_path_factory.mktemp("tilebuild")
    skipped = shutil.ignore_patterns(".*", "build", "dist", "*.so", "*.egg-info", "__pycache__")
    source = shutil.copytree(REPOSITORY, root / "source", ignore=skipped)
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", root / "links", cwd=source)
    next((root / "links").glob("*.tar.gz")).unlink()
    return root / "links"
