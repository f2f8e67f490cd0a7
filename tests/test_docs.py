"""Follows the pages of the docs from top to bottom, in an empty directory.

A block that starts with `# path` is a file, and a later `toml` block adds to it. Other `python`
blocks make up a script. `sh` blocks are run, and `console` blocks must also print what they show,
where `...` stands for any text. `text` blocks are not run.
"""

import ast
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import tilebuild
from projects import REPOSITORY, TESTS, run
from tilebuild.cli.main import main
from tilebuild.spec import keys

DOCS = REPOSITORY / "docs"
PAGES = [REPOSITORY / "README.md", *sorted(DOCS.glob("*.md"))]
# Each page goes on in the directory of the one before it.
STORIES = [
    "first-package c",
    "existing-libraries deploying commands troubleshooting",
    "tile-toml",
    "runtime",
]
MEASURED = r"(?<![\w.])[\d.]+ (m?s|[kM]B|at a time)\b|\b[01]\.\d\d\b|\d+ from the cache, \d+"
VERSIONS = r"(?<=tileiras )[\d.]+|(?<=cuda-tile )[\d.]+|(?<=bytecode )[\d.]+"  # not pinned


def check_output(shown, printed, directory):
    def plain(text):
        text = re.sub(f"{MEASURED}|{VERSIONS}", "N", text.replace(f"{directory}/", ""))
        return " ".join(text.split())

    pattern = ".*".join(re.escape(part.strip()) for part in plain(shown).split("..."))
    assert re.fullmatch(pattern, plain(printed)), f"The page shows\n{shown}\nand it was\n{printed}"


def follow(page, directory, environment, has_gpu):
    text, script, file = (DOCS / f"{page}.md").read_text(), "", None
    for language, code in re.findall(r"^```(\w+)\n(.*?)^```", text, re.M | re.S):
        if name := re.match(r"(?:#|//) (\S+\.\w+)\n", code):
            (file := directory / name[1]).parent.mkdir(exist_ok=True)
            file.write_text(code)
        elif language == "toml":
            file.write_text(file.read_text() + code)
        elif language == "sh":
            run("bash", "-ec", code, cwd=directory, **environment)
        elif language == "python" and (has_gpu or "import torch" not in code):
            (directory / "page.py").write_text(script := script + code)
            run(sys.executable, "page.py", cwd=directory, TILEBUILD_STRICT=1, **environment)
        elif language == "console":
            for command, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", code, re.M):
                if has_gpu or not command.endswith("# on a GPU"):
                    arguments = ["bash", "-c", f"exec 2>&1\n{command}"]
                    options = {"cwd": directory, "env": os.environ | environment, "text": True}
                    printed = subprocess.run(arguments, stdout=subprocess.PIPE, **options).stdout
                    check_output(shown, printed, directory)


def tell(story, directory, path, has_gpu):
    environment = {
        "PYTHONPATH": os.pathsep.join(map(str, [directory, *path])),
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "TILEBUILD_CACHE_DIR": str(directory / ".cache"),
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    }
    for page in story.split():
        follow(page, directory, environment, has_gpu)
    assert [*directory.glob("*/_tilebuild")]


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="the pages show an x86-64 host")
@pytest.mark.parametrize("story", STORIES)
@pytest.mark.slow
def test_on_the_stand_in(story, tmp_path):
    tell(story, tmp_path, [TESTS, TESTS / "fixtures/cupy_on_the_stand_in"], has_gpu=False)


@pytest.mark.gpu
@pytest.mark.parametrize("story", [story for story in STORIES if story != "tile-toml"])
def test_on_a_gpu(story, tmp_path):
    for module in "cuda.tile", "cupy", "torch":
        pytest.importorskip(module)
    if tilebuild.runtime.driver.device(0).arch != "sm_90":
        pytest.skip("the pages build for sm_90")
    path = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    tell(story, tmp_path, path, has_gpu=True)


def headings(page):
    return re.findall(r"^#+ (.*)", re.sub(r"(?ms)^```.*?^```", "", page.read_text()), re.M)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            anchors = [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings(file)]
            assert anchor in anchors


def strings_of_the_source():
    trees = (ast.parse(file.read_text()) for file in (REPOSITORY / "tilebuild").rglob("*.py"))
    nodes = (node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Constant))
    return "\n".join(str(node.value) for node in nodes)


def test_the_reference_has_every_key_and_variable():
    assert {*keys.TOP_KEYS, *keys.TABLE_KEYS} <= {*headings(DOCS / "tile-toml.md")}
    variables = re.findall(r"\bTILEBUILD_[A-Z_]+", strings_of_the_source())
    assert {*variables} == {*re.findall(r"\| `(TILEBUILD_\w+)", (DOCS / "commands.md").read_text())}


def test_each_command_has_a_heading_and_an_example_that_parses(capsys, monkeypatch):
    with pytest.raises(SystemExit):
        main(["--help"])
    commands = re.findall(r"^    (\w+)  ", capsys.readouterr().out, re.M)
    assert [*commands, "Environment variables"] == headings(DOCS / "commands.md")[1:]
    for command in commands:
        with pytest.raises(SystemExit):
            main([command, "--help"])
        examples = re.findall(r"^  tilebuild (.*)", capsys.readouterr().out, re.M)
        monkeypatch.setattr(f"tilebuild.cli.{command}.run", lambda args: 7)
        assert {main(shlex.split(example)) for example in examples} == {7}


def test_the_page_on_trouble_quotes_real_messages():
    text, source = (DOCS / "troubleshooting.md").read_text(), strings_of_the_source()
    quoted = re.findall(r'^(?:##|\|) "(.*?)"', text, re.M)
    assert len(quoted) > 20 and [words for words in quoted if words not in source] == []
