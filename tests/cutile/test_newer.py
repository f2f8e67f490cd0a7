"""Builds with a doctored copy of cuda-tile, which stands for its next release."""

import re
import shutil
import sys

import cuda.tile
import pytest

from projects import FILL, FILL_TABLE, TESTS, run

LENGTHS = FILL.replace("TILE: ", "N: ct.Constant[int], TILE: ").replace(", 5,", ", N,")
TABLE = FILL_TABLE.replace("TILE = 16", "TILE = 16, N = [3, 5]")
INTERNALS = sys.executable, "-m", "tilebuild.cutile.internals"


@pytest.fixture
def newer(project, tmp_path):
    """Gives the environment in which cuda-tile is a copy, with one change to all of its source."""
    project.configure(TABLE, LENGTHS, top='layouts = "packed"\ngeneralize = true')

    def doctored(old="(?!)", new=""):
        copy = tmp_path / "site/cuda/tile"
        shutil.copytree(cuda.tile.__path__[0], copy, ignore=shutil.ignore_patterns("__pycache__"))
        for file in copy.rglob("*.py"):
            file.write_text(re.sub(old, new, file.read_text()))
        with (copy / "__init__.py").open("a") as file:
            file.write("__version__ = '1.10.0'\n")
        return {"PYTHONPATH": f"{tmp_path / 'site'}:{project.root}:{TESTS}"}

    return doctored


def test_no_name_has_moved_in_this_release():
    assert run(*INTERNALS).startswith("0 names have moved")


def test_one_that_behaves_builds_and_is_called_untested(project, newer):
    environment = newer()
    assert "cuda-tile 1.10.0 is untested" in project.cli("build", **environment)
    launch = "import PKG.kernels as k\ntilebuild.launch(0, (1,), k.fill, (Array(64), 77, 16))"
    project.python(launch, TILEBUILD_STRICT=1, **environment)


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        (r"\b_register_leaf_param\b", "_note_leaf", "_register_leaf_param"),
        (r"\bRawComparisonOperation\b", "Comparison", "RawComparisonOperation"),
    ],
)
@pytest.mark.slow
def test_if_only_lifting_has_moved_it_builds_without(project, newer, old, new, named):
    environment = newer(old, new)
    output = project.cli("build", status=1, **environment)
    assert "cannot lift constants with cuda-tile 1.10.0" in output and named in output
    assert named in project.run(*INTERNALS, status=1, **environment)
    [advice] = re.findall("`(generalize.*?)`", output)
    project.configure(TABLE, LENGTHS, top=advice)
    assert "untested" in project.cli("build", **environment)


def test_lifting_is_refused_if_its_names_are_there_and_it_behaves_otherwise(project, newer):
    output = project.cli("build", status=1, **newer(r"\barray_slice_impl\b", "slice_of_array"))
    assert "cannot lift" in output and "the range of N" in output


def test_it_is_refused_if_lowering_has_moved(project, newer):
    output = project.cli("build", status=1, **newer(r"\b_IrKeeper\b", "_Keeper"))
    assert "cannot build with cuda-tile 1.10.0" in output and "_IrKeeper" in output
    assert "==1.9.*" in output and "Traceback" not in output


FOREIGN = """
import cuda.tile as ct, cuda.tile_preview as preview
LIBRARY = preview.Tilelib(__file__, "1")

@ct.kernel
def fill(out, TILE: ct.Constant[int]):
    preview.foreign_call(
        tilelibs=(LIBRARY,), symbol_name="outside", constant_params=(), inputs=(), output_types=()
    )
"""


@pytest.mark.slow
def test_a_foreign_call_is_refused_by_name(project, tmp_path):
    pip = sys.executable, "-m", "pip", "install", "--no-deps", "--target", tmp_path / "site"
    run(*pip, "cuda-tile-preview==1.8.1")
    project.configure(kernels=FOREIGN)
    output = project.cli("build", status=1, PYTHONPATH=tmp_path / "site")
    assert "kernels:fill" in output and "the foreign call 'outside'" in output
