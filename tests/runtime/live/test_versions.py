"""The application chooses its cuda-tile. The others are fetched with pip."""

import os
import sys

import pytest

from projects import FILL, FILL_TABLE, run

# A kernel that reads the environment has no fingerprint. It matches only under the release of
# cuda-tile that built it.
OPAQUE = """
import os

@ct.kernel
def opaque(out):
    ct.store(out, (0,), ct.full((16,), ct.static_eval(len(os.environ.get('UNSET', ''))), out.dtype))
"""
SCRIPT = """
import logging, warnings, cuda.tile as ct, cuda.tile._cext as jit
logging.basicConfig(level=logging.DEBUG)
own_launch = ct.launch
tilebuild.activate("PKG")
import PKG.kernels as own
"""


@pytest.fixture
def built(project):
    table = '[kernel.opaque]\nargs = { out = "float32[:]" }'
    project.configure(FILL_TABLE + table, FILL + OPAQUE).build()
    return project


@pytest.fixture(scope="session")
def release(tmp_path_factory):
    def path_with(version):
        folder = tmp_path_factory.getbasetemp() / f"cuda-tile-{version}"
        if not folder.exists():
            pip = sys.executable, "-m", "pip", "install", "--no-deps", "--target", folder
            run(*pip, f"cuda-tile=={version}")
        return f"import sys\nsys.path.insert(0, {os.fspath(folder)!r})\n"

    pytest.importorskip("pip")
    return path_with


@pytest.mark.slow
@pytest.mark.skipif(sys.version_info >= (3, 14), reason="the old releases have no wheels for it")
class TestOlder:
    def test_the_oldest_hits_searches_and_falls_back(self, built, release):
        code = """
ct.launch(0, (1,), own.fill, (Array(64), 16))
assert driver.launches == 1
args = lambda tile: (Array(64), tile)
search = lambda tiles: ct.tune.exhaustive_search(tiles, 0, lambda t: (1,), own.fill, args)
assert search([16, 32]).best.config == 16
passed = []
jit.launch = lambda stream, grid, kernel, args, /: passed.append(kernel)
ct.tune._tune.exhaustive_search = lambda *args, quiet, single_run_timeout_sec: "the JIT's"
ct.launch(0, (1,), own.fill, (Array(64), 32))
ct.launch(0, (1,), own.opaque, (Array(64),))
assert passed == [own.fill, own.opaque] and search([64]) == "the JIT's"
"""
        output = built.python(release("1.5.0") + SCRIPT + code)
        assert "not that of the installed 1.5.0" in output and "Install cuda-tile==1.9" in output

    def test_an_older_one_keeps_its_jit(self, built, release):
        code = (
            release("1.4.0") + SCRIPT + "tilebuild.activate('PKG')\nassert ct.launch is own_launch"
        )
        assert built.python(code).count("cannot read the kernels of cuda-tile 1.4.0") == 1
        assert "BundleError" in built.python(code, status=1, TILEBUILD_STRICT=1)

    def test_a_build_blames_the_version(self, built, release):
        code = "from tilebuild.cli.main import main\nsys.exit(main(['build']))"
        assert "builds with cuda-tile 1.9, and 1.5.0" in built.python(
            release("1.5.0") + code, status=1
        )


NEWER = "import cuda.tile\ncuda.tile.__version__ = '1.12.0'\n"


def test_a_newer_one_is_used_unless_its_internals_have_moved(built):
    built.python(
        NEWER + SCRIPT + "ct.launch(0, (1,), own.fill, (Array(64), 16))", TILEBUILD_STRICT=1
    )
    check = "assert ct.launch is own_launch and not tilebuild.available('PKG')"
    moved = "import cuda.tile.tune._tune as tune\ndel tune.exhaustive_search\n"
    output = built.python(NEWER + moved + SCRIPT + check)
    assert "cannot read the kernels of cuda-tile 1.12.0" in output


def test_an_unknown_hint_is_a_miss(built):
    code = """
import dataclasses
known = own.fill._compiler_options
fields = [("novel", object, None)]
Options = dataclasses.make_dataclass("Options", fields, bases=(type(known),), frozen=True)
Options.__post_init__ = lambda self: None
for value in None, 4:
    kernel = ct.kernel(own.fill._pyfunc)
    kernel._compiler_options = Options(novel=value)
    ct.launch(0, (1,), kernel, (Array(64), 16))
    print("hit", value)
"""
    output = built.python(SCRIPT + code, status=1, TILEBUILD_STRICT=1)
    assert "hit None" in output and "has the hint novel" in output
