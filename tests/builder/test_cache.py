import io
import json
import os
import pickle
import py_compile
import shutil
import subprocess
import sys
from dataclasses import replace

import pytest

from projects import FILL, FILL_TABLE
from tilebuild.builder import project as project_module
from tilebuild.builder.compile.toolchain import find_toolchain
from tilebuild.builder.frontend import answers
from tilebuild.builder.frontend.pool import Frontend
from tilebuild.cli.main import main

KERNELS = f"""{FILL}
VALUE = 1
def helper(): return VALUE + 1
@ct.kernel
def other(out, TILE: ct.Constant[int]):
    ct.store(out, (0,), ct.full((TILE,), helper(), out.dtype))
"""
TABLES = FILL_TABLE + FILL_TABLE.replace("fill", "other")


@pytest.fixture
def cache(project, tmp_path, monkeypatch):
    monkeypatch.setenv("TILEBUILD_CACHE_DIR", str(tmp_path / "cache"))
    project.configure(TABLES, KERNELS).build()
    return tmp_path / "cache"


@pytest.fixture
def report(capfd):
    def report(*arguments):
        capfd.readouterr()
        assert main([*map(str, arguments), "--json"]) == 0
        return json.loads(capfd.readouterr().out)

    return report


@pytest.mark.parametrize(
    ("tables", "kernels", "top", "hits"),
    [
        (TABLES, f"# a comment\n{KERNELS}", "", 2),
        (TABLES, KERNELS.replace("VALUE + 1", "VALUE + 2"), "", 1),
        (TABLES, KERNELS.replace("VALUE = 1", "VALUE = 2"), "", 1),
        (TABLES, KERNELS.replace("kernel\ndef other", "kernel(occupancy=2)\ndef other"), "", 1),
        (TABLES + "hints.opt_level = 1", KERNELS, "", 1),
        (TABLES, KERNELS, "line-info = true", 0),
        (
            TABLES,
            KERNELS,
            "host = 'aarch64'" if os.uname().machine == "x86_64" else "host = 'x86_64'",
            0,
        ),
    ],
    ids=["comment", "helper", "global", "hint", "opt_level", "line-info", "host"],
)
def test_a_change_compiles_just_what_it_touches(project, cache, report, tables, kernels, top, hits):
    before = {data for name, data in project.files().items() if name.endswith(".fatbin")}
    project.configure(tables, kernels, top=f"layouts = 'packed'\n{top}")
    assert report("plan", project.root)["cached"] == hits
    assert report("build", project.root)["cached"] == hits
    after = {data for name, data in project.files().items() if name.endswith(".fatbin")}
    assert (len(after), len(after & before)) == (2, hits)


def test_a_stale_pyc_is_not_believed(project, cache, report):
    path = project.directory / "kernels.py"
    py_compile.compile(path, invalidation_mode=py_compile.PycInvalidationMode.UNCHECKED_HASH)
    project.write("PKG/kernels.py", KERNELS.replace("VALUE = 1", "VALUE = 2"))
    assert report("build", project.root)["cached"] == 1


def test_another_compiler_gets_nothing_old(project, cache, report, monkeypatch):
    other = replace(find_toolchain(), identity="another")
    monkeypatch.setattr(project_module, "find_toolchain", lambda: other)
    assert report("build", project.root)["cached"] == 0


def test_a_moved_cache_serves_a_moved_project_with_no_compile(
    project, cache, report, tmp_path, monkeypatch
):
    moved = shutil.move(cache, tmp_path / "restored")
    root = shutil.copytree(project.root, tmp_path / "elsewhere")
    monkeypatch.setattr("tilebuild.builder.entry.compile_job", lambda *args, **_: 1 / 0)
    assert report("build", root, "--cache-dir", moved)["cached"] == 2


@pytest.mark.parametrize("damage", ["cut", "altered", "swapped"])
def test_a_damaged_entry_is_rebuilt(project, cache, report, damage):
    before, (entry, other) = project.files(), cache.glob("*/*/*")
    data = entry.read_bytes()
    entry.write_bytes(
        {"cut": data[:-1], "altered": data[:-1] + b"?", "swapped": other.read_bytes()}[damage]
    )
    assert [report("build", project.root)["cached"] for _ in range(2)] == [1, 2]
    assert project.files() == before


def test_concurrent_builds_share_a_cache_and_a_bundle(project, cache):
    before = project.files()
    shutil.rmtree(cache)
    command = [sys.executable, "-m", "tilebuild", "build", project.root]
    builds = [subprocess.Popen(command) for _ in range(3)]
    assert [build.wait() for build in builds] == [0] * 3
    assert project.files() == before


def test_a_cache_that_cannot_be_written_does_not_fail_the_build(project, capfd):
    project.configure().build("--cache-dir", str(project.write("a-file", "")))
    assert "the cache could not be written" in capfd.readouterr().err


def test_show_and_prune(cache, report):
    old, new = cache.glob("*/*/*")
    os.utime(old, (0, 0))
    assert report("cache")["entries"] == 2
    assert report("cache", "prune", "--max-size", new.stat().st_size)["removed_entries"] == 1
    assert list(cache.glob("*/*/*")) == [new]
    assert report("cache", "prune", "--max-age", 1)["entries"] == 1
    assert report("cache", "clear")["entries"] == 0
    assert main(["cache", "prune"]) == 1


def test_a_stale_pyc_of_another_package_is_not_believed(project, cache, report):
    path = project.write("library.py", "VALUE = 1")
    py_compile.compile(path, invalidation_mode=py_compile.PycInvalidationMode.UNCHECKED_HASH)
    project.write("library.py", "VALUE = 2")
    project.write("PKG/kernels.py", KERNELS.replace("VALUE = 1", "from library import VALUE"))
    assert report("build", project.root)["cached"] == 1


def test_only_what_a_build_wrote_is_deleted(project, cache, report, capfd):
    mine = [project.write(name, "mine") for name in ("kept/notes.json", "kept/old/model.bin")]
    mine.append(project.write(f"{cache}/v1/ab/notes", "mine"))
    shutil.rmtree(project.place)
    project.place.symlink_to(project.root / "kept")
    manifest = project.write("kept/manifest.json", "{}")
    assert "manifest.json is not a bundle's" in project.failure(capfd)
    manifest.unlink()
    for tile in "16", "32":
        project.configure(FILL_TABLE.replace("16", tile)).build()
    report("cache", "clear")
    assert [path.read_text() for path in mine] == ["mine"] * 3
    assert len(list(project.place.glob("*.fatbin"))) == 1


def test_a_rebuild_asks_the_front_end_and_the_compiler_only_what_is_new(
    project, report, monkeypatch, tmp_path
):
    def built(values):
        tables = FILL_TABLE.replace("16", str(values)).replace("[:]", "[16n]")
        project.configure(tables, top="generalize = true")
        asked.clear()
        found = report("build", project.root, "--cache-dir", tmp_path / "cache")
        return found["variants"] - found["cached"], asked.count("way"), asked.count("lower")

    asked, call = [], Frontend.call
    monkeypatch.setattr(Frontend, "call", lambda *a, **k: asked.append(a[2]) or call(*a, **k))
    tiles = [2**n for n in range(1, 13)]
    assert built(tiles)[:2] == (24, 12)
    before = project.files()
    assert built(tiles) == (0, 0, 0) and project.files() == before
    compiled, ways, lowered = built([1, *tiles])
    assert 2 <= compiled <= 10 and ways == 1 and lowered <= 3


def test_a_cached_answer_cannot_run_code():
    with pytest.raises(pickle.UnpicklingError):
        answers._Reader(io.BytesIO(pickle.dumps(os.getcwd))).load()
