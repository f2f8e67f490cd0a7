"""A recorded search is shipped as a table, which an activated search answers from."""

import re
import sys

from projects import PRELUDE

LIBRARY = """
import cuda.tile as ct
from standin import Array

@ct.kernel
def fill(out, N: ct.Constant[int], TILE: ct.Constant[int]):
    ct.store(out, (ct.bid(0),), ct.full((TILE,), N, out.dtype))

def search(n):
    args = lambda tile: (Array(n), n, tile)
    return ct.tune.exhaustive_search([16, 32, 64], 0, lambda tile: (1,), fill, args, quiet=True)
"""


def test_the_nearest_recorded_search_answers_and_nothing_is_launched(project):
    project.write("outside.py", LIBRARY)
    project.configure("", None, top='generalize = true\ninclude = "tile.recorded.toml"')
    sweep = project.write(
        "sweep.py", f"{PRELUDE}import outside\n[*map(outside.search, (64, 8192))]"
    )
    project.cli("record", "--all-candidates", "--", sys.executable, sweep)

    # The stand-in's times are all alike, so others are put in their place.
    file, times = project.root / "tile.recorded.toml", iter([1, 2, 3, 30, 20, 10])
    text = re.sub(
        r'("value=\d+" = )\[[^]]*]', lambda m: f"{m[1]}[{next(times)}, 0.5, 9]", file.read_text()
    )
    file.write_text(text)
    tiles = [int(tile) for tile in re.findall(r'"value=(\d+)"', text)]
    project.build()
    project.python(f"""
        tilebuild.activate("PKG")
        import outside
        small, large = outside.search(112), outside.search(4000)
        assert (small.best.config, large.best.config) == {tiles[0], tiles[5]}
        assert sorted(found.mean_us for found in large.successes) == [10, 20, 30]
        assert (small.best.error_margin_us, small.best.num_samples) == (0.5, 9)
        assert driver.launches == driver.loads == 0
    """)


def test_a_real_recording_times_the_last_build_and_compiles_nothing(rows_pack):
    rows_pack.write("outside.py", LIBRARY)
    cupy = "import cupy, outside\noutside.Array = lambda n: cupy.zeros(n, 'f')\noutside.search(64)"
    rows_pack.under("record", cupy, "--pretend", "H100")
    assert "no timings" in rows_pack.cli("build")
    code = f"""{PRELUDE}import outside
[*map(outside.search, (128, 8192))]
assert tilebuild.stats()["hits"] == driver.launches > 0"""
    assert "variant" not in rows_pack.under("record", code)
    assert "no timings" not in rows_pack.cli("build")
    assert len(rows_pack.build().entry("outside:fill").searches) == 2


PERSISTENT = """
import cuda.tile as ct, rows
from standin import Array

def search(tiles):
    args = lambda blocks: (Array(16 * tiles, "int32"), tiles, blocks)
    grid = lambda blocks: (blocks,)
    return ct.tune.exhaustive_search([8, 64], 0, grid, rows.persistent, args, quiet=True)
"""


def test_a_time_of_one_pass_does_not_stand_for_a_loop_that_repeats(rows_pack):
    rows_pack.write("outside.py", PERSISTENT)
    sweep = f"{PRELUDE}import outside\n[*map(outside.search, (60, 4000))]"
    rows_pack.under("record", sweep, "--all-candidates")
    file, times = rows_pack.root / "tile.recorded.toml", iter([1, 1, 100, 100])
    text = file.read_text()
    file.write_text(re.sub(r'("value=\d+" = )\[[^,]*', lambda m: f"{m[1]}[{next(times)}", text))
    rows_pack.build()
    rows_pack.python("""
        tilebuild.activate("PKG")
        import outside
        assert [outside.search(tiles).best.mean_us for tiles in (20, 64, 65)] == [1, 1, 100]
    """)


def test_a_search_fails_an_empty_grid_and_a_run_past_the_limit(project):
    project.write("outside.py", LIBRARY)
    rows = """
        [kernel."outside:fill"]
        args.out = "float32[:]"
        constants = { N = 1, TILE = [16, 32, 256] }
    """
    project.configure(rows, None).build()
    project.python("""
        import time, cuda.tile as ct, outside
        tilebuild.activate("PKG")
        call, now = tilebuild.runtime.driver.call, []
        def slowly(name, *args):
            time.sleep(0.2 * (name == "cuEventSynchronize" and now[-1] == 32))
            return call(name, *args)
        tilebuild.runtime.driver.call = slowly
        args = lambda tile: now.append(tile) or (Array(128), 1, tile)
        grid = lambda tile: (128 // tile,)
        result = ct.tune.exhaustive_search(
            [256, 32, 16], 0, grid, outside.fill, args, single_run_timeout_sec=0.1
        )
        assert result.best.config == 16
        [empty, late] = [text for *_, text in result.failures]
        assert "empty" in empty and "timeout" in late
    """)


def test_the_process_for_trials_starts_in_any_directory(project):
    code = """
from tilebuild.runtime.searches import trial
print("answered", trial._ask(trial._Job(99, b"", "none", (1,), [], {}), 60))
"""
    assert "answered" in project.python(code)


def test_a_search_warns_if_the_process_for_trials_does_not_start(project):
    project.write("outside.py", LIBRARY)
    table = '[kernel."outside:fill"]\nargs.out = "float32[:]"\nconstants = { N = 1, TILE = 16 }'
    project.configure(table, None).build()
    output = project.python("""
        import cuda.tile as ct, outside
        from tilebuild.runtime.searches import trial
        tilebuild.activate("PKG")
        trial._START, trial._arguments = "pass", lambda *_: ([], {})  # the stand-in has no IPC
        args = lambda tile: (Array(128), 1, tile)
        result = ct.tune.exhaustive_search(
            [16], 0, lambda _: (8,), outside.fill, args, single_run_timeout_sec=5
        )
        assert result.best.config == 16
    """)
    assert "no second process could run it: it did not start" in output
