"""`stats`, and the loop from a miss file to a hit."""

import json
import threading

import pytest

import tilebuild
from projects import FILL
from standin import Array

SERVE = """
import cuda.tile as ct, library, warnings
tilebuild.activate("PKG")
for size, dtype, tile in {}:
    try:
        ct.launch(0, (1,), library.fill, (Array(size, dtype), tile))
    except tilebuild.NoVariantError:
        pass
print(tilebuild.stats())
"""
KNOWN, NEW = (64, "float32", 16), (64, "float16", 32)


@pytest.fixture
def pack(rows_pack):
    def serve(*calls, folder=rows_pack.root / "misses", code=""):
        script = code + SERVE.format([*calls])
        return rows_pack.python(script, TILEBUILD_MISSES=folder, TILEBUILD_STRICT=1)

    rows_pack.write("library.py", FILL)
    code = "import cupy, library as l\nl.ct.launch(0, (1,), l.fill, (cupy.zeros(64, 'f'), 16))"
    rows_pack.under("record", code, "--pretend", "H100")
    rows_pack.build()
    rows_pack.serve, rows_pack.folder = serve, rows_pack.root / "misses"
    return rows_pack


def test_stats_are_exact_under_threads(project):
    fill = project.configure().build() and project.load().fill
    before = tilebuild.stats()

    def work():
        for number in range(2000):
            try:
                tilebuild.launch(0, (1,), fill, (Array(64), 16 if number % 100 else 32))
            except tilebuild.NoVariantError:
                assert number % 100 == 0

    threads = [threading.Thread(target=work) for _ in range(8)]
    [*map(threading.Thread.start, threads), *map(threading.Thread.join, threads)]
    grown = {key: count - before[key] for key, count in tilebuild.stats().items()}
    assert grown == {"hits": 8 * 1980, "slow": 0, "jit": 0, "misses": 8 * 20}


def test_a_miss_is_written_once_recorded_built_and_then_hits(pack):
    assert "'hits': 1, 'slow': 0, 'jit': 0, 'misses': 3" in pack.serve(KNOWN, NEW, NEW, NEW)
    [file] = pack.folder.iterdir()
    assert len(file.read_text().splitlines()) == 1
    assert "1 new" in pack.cli("record", "--from", pack.folder)
    pack.build()
    assert "'hits': 2, 'slow': 0, 'jit': 0, 'misses': 0" in pack.serve(KNOWN, NEW)
    assert [*pack.folder.iterdir()] == [file]


def test_a_folder_that_is_sent_away_leaves_the_next_file_whole(pack):
    others = (64, "int8", 32), (64, "float64", 32)
    code = SERVE.format([NEW]) + "import os\nos.rename('misses', 'sent')\n"
    pack.serve(*others, *[NEW] * 6, code=code)
    [file] = pack.folder.iterdir()
    assert [json.loads(line)["count"] for line in file.read_text().splitlines()] == [1, 1, 6]
    assert "3 new" in pack.cli("record", "--from", pack.folder)


def test_each_forked_process_has_a_file_of_bounded_size(pack):
    code = (
        "import os\nfrom tilebuild.runtime.explain import miss_file\nmiss_file.MOST_BYTES = 900\n"
    )
    code += "for _ in range(3):\n    if os.fork(): os.wait()\n"
    pack.serve(*((64, "float32", 2**n) for n in range(5, 20)), code=code)
    texts = [file.read_text() for file in pack.folder.iterdir()]
    assert len(texts) == 8 and all(0 < len(text) <= 900 for text in texts)
    assert all(json.loads(line)["was"] for text in texts for line in text.splitlines())


def test_a_disk_that_takes_nothing_fails_no_launch(pack):
    full = "import resource, signal\nsignal.signal(signal.SIGXFSZ, signal.SIG_IGN)\n"
    full += "resource.setrlimit(resource.RLIMIT_FSIZE, (20, 20))\n"
    for options in {"code": full}, {"folder": pack.root / "tile.toml/below a file"}:
        assert "'hits': 1, 'slow': 0, 'jit': 0, 'misses': 1" in pack.serve(NEW, KNOWN, **options)
    assert [file.read_text() for file in pack.folder.iterdir()] == [""]


def test_miss_files_are_input(pack):
    pack.serve(NEW)
    [file] = pack.folder.iterdir()
    line, before = file.read_text(), (pack.root / "tile.recorded.toml").read_text()
    pack.write("stranger.py", FILL + "open('imported', 'w')")
    changed = [("library", "stranger"), ("32 }", "24 }"), ("TILE", "BLOCK"), (":fill", ":gone")]
    file.write_text("".join(line.replace(*change) for change in changed) + line[:40])
    output = pack.cli("record", "--from", pack.folder, status=1)
    assert f"{file.name}:5" in output and output.count("not recorded") == 4
    assert not (pack.root / "imported").exists()
    assert (pack.root / "tile.recorded.toml").read_text() == before


def test_the_gate_says_when_the_command_would_not_use_the_pack(pack):
    code = "import cupy, library as l\nl.ct.launch(0, (1,), l.fill, (cupy.zeros(64, 'f'), 16))"
    advice, card = "only because this gate activated it", "--pretend=H100"
    assert advice in pack.under("coverage", code, card, "--fail-on=unused")
    assert advice not in pack.under(
        "coverage", "import tilebuild\ntilebuild.activate('PKG')\n" + code, card
    )


def test_a_late_activation_names_who_holds_cuda_tiles_launch(pack):
    pack.write("library.py", FILL + "from cuda.tile import launch")
    assert "too late for library" in pack.serve(KNOWN)


def test_a_miss_file_has_one_line_for_each_need(rows_pack):
    source = """
        import cupy, cuda.tile as ct
        @ct.kernel
        def k(out, N: ct.Constant[int]):
            if N <= 1024:
                ct.store(out, (0,), ct.full((1024,), 1.0 / N, out.dtype))
            else:
                ct.store(out, (ct.bid(0),), ct.full((256,), 1.0 / N, out.dtype))
        def run(sizes, dtype):
            for n in sizes:
                ct.launch(0, (1,), k, (cupy.empty(n, dtype), n))
    """
    rows_pack.write("library.py", source)
    rows_pack.under("record", "import library\nlibrary.run([256, 2048], 'f')", "--pretend=H100")
    rows_pack.build()
    serve = "coverage", "import library\nlibrary.run(range(256, 9999, 256), 'e')", "--pretend=H100"
    assert "2 misses" in rows_pack.under(*serve, status=1, TILEBUILD_MISSES="misses")
    [file] = (rows_pack.root / "misses").iterdir()
    assert len(file.read_text().splitlines()) == 2
    rows_pack.cli("record", "--from", "misses"), rows_pack.build()
    rows_pack.under(*serve, "--fail-on=slow")
