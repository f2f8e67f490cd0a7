"""Follows each page of the docs from top to bottom, in an empty directory.

A block that starts with `# path` is a file. Other `python` blocks make up a script, and `sh` blocks
are run. `text` blocks are not.
"""

import os
import re
import sys
from pathlib import Path

import pytest

import tilebuild
from projects import REPOSITORY, TESTS, run

PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").glob("*.md"))]
RUNNABLE = ["first-package", "tile-toml", "runtime", "existing-libraries", "ci"]


def follow(page, directory, path, needs_gpu=lambda code: False, **environment):
    environment["PYTHONPATH"] = os.pathsep.join(map(str, [directory, *path]))
    environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    text, script, ran = (REPOSITORY / "docs" / f"{page}.md").read_text(), "", 0
    for language, code in re.findall(r"^```(python|toml|sh)\n(.*?)^```", text, re.M | re.S):
        if name := re.match(r"# (\S+\.\w+)\n", code):
            (directory / name[1]).parent.mkdir(exist_ok=True)
            (directory / name[1]).write_text(code)
        elif language == "sh":
            run("bash", "-ec", code, cwd=directory, **environment)
            ran += 1
        elif not needs_gpu(code):
            (directory / "page.py").write_text(script := script + code)
            run(sys.executable, "page.py", cwd=directory, TILEBUILD_STRICT=1, **environment)
    assert ran


@pytest.mark.parametrize("page", RUNNABLE)
def test_on_the_stand_in(page, tmp_path, tmp_path_factory):
    cache = tmp_path_factory.mktemp("cache")
    path = [TESTS, TESTS / "fixtures/cupy_on_the_stand_in"]
    follow(page, tmp_path, path, lambda code: "import torch" in code, TILEBUILD_CACHE_DIR=cache)


@pytest.mark.gpu
@pytest.mark.parametrize("page", ["first-package", "runtime", "existing-libraries"])
def test_on_a_gpu(page, tmp_path):
    for module in "cuda.tile", "cupy", "torch":
        pytest.importorskip(module)
    path = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    archs = {"sm_80", "sm_90", tilebuild.runtime.driver.device(0).arch}  # the pages pretend two
    follow(page, tmp_path, path, TILEBUILD_ARCHS=",".join(archs))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
