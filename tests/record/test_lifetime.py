"""A recorded file through upgrades, merges, links and signals."""

import shutil
import signal
import subprocess
import sys

import pytest

from projects import FILL, variants_of
from tilebuild.record.file import Recorded

H100 = "--pretend", "H100"
CALLS = """import cupy, cuda.tile as ct, library
for dtype, tile, hints in {}:
    ct.launch(0, (1,), library.fill.replace_hints(**hints), (cupy.zeros(64, dtype), tile))
"""
ONE = "f", 16, {}


@pytest.fixture
def pack(rows_pack):
    def install(version, source=FILL):
        for old in rows_pack.root.glob("library-*.dist-info"):
            shutil.rmtree(old)
        info = f"library-{version}.dist-info"
        rows_pack.write(f"{info}/METADATA", f"Name: library\nVersion: {version}\n")
        rows_pack.write(f"{info}/RECORD", "library.py,,\n")
        rows_pack.write("library.py", source)

    def record(*calls, options=(), **expected):
        return rows_pack.under("record", CALLS.format([*calls]), *H100, *options, **expected)

    install("1.0")
    rows_pack.install, rows_pack.record = install, record
    rows_pack.file = rows_pack.root / "tile.recorded.toml"
    return rows_pack


def calls_in(*paths):
    found = Recorded()
    for path in paths:
        found.read(path)
    return {call for calls in found.kernels.values() for call in calls}


def test_after_an_upgrade_rows_that_no_longer_fit_are_dropped(pack):
    assert '"library==1.0"' in pack.record(ONE, ("f", 32, {}))
    assert "1.0" in pack.file.read_text()
    pack.install("2.0", FILL.replace("TILE", "BLOCK"))
    assert "dropped 2 of the recorded calls of library:fill" in pack.record(ONE)
    assert "TILE" not in pack.file.read_text() and "2.0" in pack.file.read_text()
    assert {v.params[1].text for *_, v in variants_of(pack.build())} == {"16"}


def test_fresh_replaces_the_file_unless_the_run_fails(pack):
    pack.record(ONE)
    pack.record(("f", 32, {}), ("no dtype", 8, {}), options=["--fresh"], status=1)
    assert len(calls_in(pack.file)) == 2
    pack.record(("f", 64, {}), options=["--fresh"])
    assert len(calls_in(pack.file)) == 1


def test_git_merges_two_recordings_into_all_their_calls_or_reports_a_conflict(pack):
    hinted = {"occupancy": 2}
    base = ("f", 256, hinted), ("e", 128, hinted), ("e", 16, hinted)
    branches = {"base": (), "a": [("e", 64, {})], "b": [("f", 64, hinted)]}
    for name, own in branches.items():
        pack.record(*base, *own, options=["-o", name])
    expected = calls_in(pack.root / "a", pack.root / "b")
    conflicts = subprocess.run(["git", "merge-file", "a", "base", "b"], cwd=pack.root).returncode
    if conflicts:
        assert "merge conflict" in pack.record(ONE, options=["-o", "a"], status=1)
    else:
        assert calls_in(pack.root / "a") == expected


def test_a_link_and_a_mode_are_kept(pack):
    pack.record(ONE, options=["-o", "shared.toml"])
    (target := pack.root / "shared.toml").chmod(0o660)
    pack.file.symlink_to("shared.toml")
    pack.record(("f", 32, {}))
    assert pack.file.is_symlink() and len(calls_in(target)) == 2
    assert target.stat().st_mode & 0o777 == 0o660


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_while_it_saves_loses_nothing(pack, stop):
    script = pack.write("workload.py", CALLS.format([ONE]))
    code = f"""
        import signal, sys
        from tilebuild.cli.main import main
        from tilebuild.record import saving
        signal.signal({int(stop)}, signal.SIG_DFL)  # a job in the background ignores SIGINT
        save = saving.save
        saving.save = lambda *args: signal.raise_signal({int(stop)}) or save(*args)
        sys.exit(main(["record", *{H100}, "--", sys.executable, "{script}"]))
    """
    pack.python(code, prelude="", status=128 + stop)
    assert len(calls_in(pack.file)) == 1


def test_it_fails_if_every_kernel_is_left_out(pack):
    code = FILL + "import cupy\nct.launch(0, (1,), fill, (cupy.zeros(16), 16))"
    assert "not recorded" in pack.under("record", code, *H100, status=1)


def test_a_mistake_in_tile_toml_is_named_and_the_run_is_kept(pack):
    (file := pack.root / "tile.toml").write_text("generalise = true\n" + file.read_text())
    output = pack.record(ONE)
    assert "generalise" in output and "needs the line" not in output
    assert len(calls_in(pack.file)) == 1


def test_a_project_is_not_told_to_require_itself(pack):
    pack.write("PKG/kernels.py", FILL)
    pack.write("PKG.egg-info/METADATA", "Name: PKG\nVersion: 1\n")
    pack.write("PKG.egg-info/top_level.txt", "PKG\n")
    code = CALLS.format([ONE]).replace(", library", ", PKG.kernels as library", 1)
    assert "==" not in pack.under("record", code, *H100)


@pytest.mark.slow
def test_verify_asks_for_a_pin_and_the_checks_notice_drift(pack):
    pack.record(ONE)
    pyproject = '[build-system]\nrequires = ["setuptools", "tilebuild"]\n'
    pyproject += '[tool.setuptools]\npackages = ["PKG"]\n[project]\nname = "PKG"\nversion = "1"\n'

    def verified(*requirements):
        pack.write(
            "pyproject.toml", f"{pyproject}dependencies = {['tilebuild>=0.3', *requirements]}"
        )
        pack.run(sys.executable, "-Pm", "build", "-wnx")
        return pack.cli("verify", *pack.root.glob("dist/*.whl"))

    assert '"library==1.0"' in verified("library>=1")
    assert "library" not in verified("library==1.0")

    pack.build()
    ready = "import library, PKG; tilebuild.preload('PKG')"
    pack.python(ready), pack.cli("doctor", pack.name)
    pack.install("2.0", FILL.replace(", 5,", ", 6,"))
    assert "library==1.0" in pack.python(ready, status=1, TILEBUILD_STRICT=1)
    assert "library==1.0" in pack.python(ready)  # a warning, since the JIT can step in
    for command in "verify", "doctor":
        assert "library==1.0" in pack.cli(command, pack.name, status=1)
    pack.install("1.0", FILL + "import not_there")
    assert "not_there" in pack.cli("doctor", pack.name, status=1)


FACTORY = """
import cuda.tile as ct

def bump(tile):
    return tile + 1

def make(n, tile):
    @ct.kernel
    def fill(out):
        ct.store(out, (0,), bump(ct.full((tile,), n, out.dtype)))
    return fill
"""
MADE = """import cupy, cuda.tile as ct, library
for n, tile in (100, 16), (200, 64):
    ct.launch(0, (1,), library.make(n, tile), (cupy.zeros(64, "f"),))
"""


@pytest.mark.slow
def test_a_factorys_kernels_are_checked_with_their_helpers(pack):
    pack.install("1.0", FACTORY)
    said = pack.under("record", MADE, *H100)
    assert "tile of library:make took 16, 64" in said and "n of library:make" not in said
    pack.under("record", MADE.replace("64)", "32)"), *H100)
    assert "and never" not in pack.under("record", MADE.replace('"f"', '"e"'), *H100)
    pack.build()
    pack.cli("doctor", pack.name)
    pack.install("1.0", FACTORY.replace("+ 1", "+ 2"))
    for command in "verify", "doctor":
        assert "library:make changed" in pack.cli(command, pack.name, status=1)


@pytest.mark.parametrize("version", ["1.0", "2.0"])
def test_the_rows_of_a_kernel_that_is_gone_are_dropped(pack, version):
    pack.install("1.0", FILL + FILL.replace("fill", "old") + FILL.replace("fill", "idle"))
    for name in "old", "idle":
        pack.under("record", CALLS.format([ONE]).replace("fill", name), *H100)
    pack.install(version, FILL + FILL.replace("fill", "idle"))
    assert "dropped 1 of the recorded calls of library:old" in pack.record(ONE)
    assert [*pack.build().kernels] == ["library:fill", "library:idle"]
