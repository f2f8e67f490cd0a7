"""`tune` times a library's own searches, and the build drops the candidates that never won."""

import pytest

from projects import FILL, variants_of

LIBRARY = f"""{FILL}
def search(out, size):
    tiles = [tile for tile in (64, 256, 1024) if tile <= size]
    grid, args = lambda tile: (size // tile,), lambda tile: (out, tile)
    best = ct.tune.exhaustive_search(tiles, 0, grid, fill, args, quiet=True).best.config
    ct.launch(0, grid(best), fill, args(best))
"""
PRETENDED = """import cupy, library, tilebuild
tilebuild.activate("PKG")
for size in 512, 4096:
    library.search(cupy.ones(size, "f"), size)
"""
# The widest tile wins, whatever the stand-in's clock says.
TIMED = """import contextlib, standin, library
from tilebuild.bundle.model import Timing
from tilebuild.runtime.searches import timing
standin.attach()

def made_up(*_):
    times = iter([30, 20, 10])
    return contextlib.nullcontext(lambda *_: Timing(next(times), 0, 1))

timing.for_a_search = made_up
for size in {}:
    library.search(standin.Array(size), size)
"""
H100 = "--pretend", "H100"


@pytest.fixture
def pack(rows_pack):
    def tiles_after_tune(*sizes):
        rows_pack.under("tune", TIMED.format(sizes))
        return {int(variant.params[1].text) for *_, variant in variants_of(rows_pack.build())}

    rows_pack.write("library.py", LIBRARY)
    rows_pack.under("record", PRETENDED, *H100)
    rows_pack.build()
    rows_pack.tiles_after_tune = tiles_after_tune
    return rows_pack


def test_losers_stay_out_after_a_second_run(pack):
    assert pack.tiles_after_tune(4096) == {1024}
    assert pack.tiles_after_tune(4096) == {1024}


@pytest.mark.slow
def test_the_advice_works_where_the_candidates_depend_on_the_size(pack):
    pack.tiles_after_tune(4096)
    assert "run `coverage` again" in pack.cli("build")
    assert "not 1024" in pack.under("coverage", PRETENDED, *H100, status=1)
    file = pack.root / "tile.tuned.jsonl"
    lines = file.read_text().splitlines(keepends=True)
    file.write_text("".join(line for line in lines if '"searches"' not in line))
    pack.build()
    assert pack.tiles_after_tune(512, 4096) == {256, 1024}
    pack.under("coverage", PRETENDED, *H100)


def test_compare_tries_every_candidate(pack):
    """No kernel runs on the stand-in, so it can compare none of them."""
    code = "import standin, library\nstandin.attach()\nlibrary.search(standin.Array(4096), 4096)"
    said = pack.under("compare", code, status=1)
    assert "not compared: 3 of library:fill, since the JIT changed no element" in said


def test_compare_names_a_variant_that_ran_past_it(pack):
    code = """
        import standin, library
        from tilebuild.runtime import _native
        standin.attach()
        _native.launch_unobserved(0, (1,), library.fill, (standin.Array(4096), 64))
    """
    said = pack.under("compare", code, status=1)
    assert "`compare` cannot repeat" in said and "ran and was never compared" in said
