"""A recorded launch in place gets code for overlapping arrays, and that code is right.

The race itself is too rare to count on, so right results alone would not show that it was mended.
"""

import sys

import pytest

from projects import variants_of
from tilebuild.runtime import driver, packages

pytestmark = pytest.mark.gpu

LIBRARY = """
import cuda.tile as ct, torch

@ct.kernel
def relative(x, at, out):
    row, columns = ct.bid(0), ct.arange(1024, dtype=ct.int32)
    chosen = ct.gather(x, (row, ct.load(at, (row,), (1,))))
    ct.scatter(out, (row, columns), ct.gather(x, (row, columns)) - chosen)

def wrong_rows(count):
    x = torch.randn(count, 1000, device="cuda").half()
    at = torch.randint(1000, (count,), device="cuda", dtype=torch.int32)
    expected = x - x.gather(1, at.long()[:, None])
    ct.launch(0, (count,), relative, (x, at, x))
    return int((x != expected).any(1).sum())
"""


def test_a_kernel_that_reads_what_it_overwrites_gets_safe_code(project, torch):
    project.write("library.py", LIBRARY)
    top = 'generalize = true\ninclude = "tile.recorded.toml"'
    project.configure("", None, f'"{driver.device(0).arch}"', top)
    project.cli("record", "--", sys.executable, "-c", "import library; library.wrong_rows(16)")
    project.build()
    built = variants_of(packages.require(project.name))
    assert {tuple(p.alias_groups for p in v.params) for *_, v in built} == {((0,), (), (0,))}
    code = """
        import library, tilebuild
        tilebuild.activate("PKG")
        wrong = sum(library.wrong_rows(2**16) for _ in range(50))
        assert (wrong, tilebuild.stats()["hits"]) == (0, 50), wrong
    """
    project.python(code, prelude="")
