"""Bundles and recorded files that earlier releases wrote."""

import json
import os
import shutil
import struct

import cuda.tile as ct
import pytest

import tilebuild
from projects import TESTS, launched, variants_of
from standin import GPU0, Array
from tilebuild.bundle.reader import Bundle
from tilebuild.bundle.storage import codec
from tilebuild.bundle.symbols import symbol_of
from tilebuild.cli.main import main
from tilebuild.record.file import Recorded

FORMAT_1, FORMAT_2 = TESTS / "fixtures/format1", TESTS / "fixtures/format2"
FORMAT_3 = TESTS / "fixtures/format3"

pytestmark = [
    pytest.mark.skipif(os.uname().machine != "x86_64", reason="the bundles are for x86-64 hosts"),
    pytest.mark.filterwarnings("ignore:tilebuild.*layout"),
]


def test_format_1(driver, monkeypatch):
    monkeypatch.syspath_prepend(FORMAT_1)
    monkeypatch.setenv("TILEBUILD_STRICT", "1")
    import released

    assert main(["verify", "released"]) == 0
    source = released.Source(Array((3, 16), strides=[32, 1]), 2)
    constant = 1, -0.0, "a", None, ct.int8, released.Mode.UP
    layout = "Qiiii" + "i" + "Qi" + "?q" + "Qii" + "i"
    for kernel in tilebuild.load("released").everything, released.everything:
        for size, rung in (32, "seen"), (33, "strided"):
            args = source, [Array(8)], (True, 5), Array(size), 7, constant
            sent = driver.capture(layout, lambda: tilebuild.launch(0, (1,), kernel, args))  # noqa: B023
            values = struct.unpack(f"={layout}", sent)
            assert values[:6] + values[7:] == (GPU0, 3, 16, 32, 1, 2, 1, True, 5, GPU0, size, 1, 7)
            assert launched(driver, "released").layout == rung


def test_its_live_kernels_still_match(project):
    script = """
        tilebuild.activate("pack")
        import cuda.tile as ct, library, warnings
        warnings.simplefilter("ignore")
        for kernel, args in library.calls(Array):
            ct.launch(0, (1,), kernel, args)
            print(driver.symbol.decode())
    """
    path = f"{FORMAT_1 / 'live'}:{TESTS}"
    symbols = project.python(script, PYTHONPATH=path, TILEBUILD_STRICT=1).split()
    built = {v.symbol for *_, v in variants_of(Bundle(str(FORMAT_1 / "live/pack/_tilebuild")))}
    assert len(set(symbols)) == 7 and set(symbols) <= built


@pytest.mark.parametrize("package", ["format1/released", "format1/live/pack", "format2/pack"])
def test_what_is_stored_is_encoded_as_it_was(package):
    bundle = Bundle(str(place := TESTS / "fixtures" / package / "_tilebuild"))
    assert codec.encode_manifest(bundle.manifest) == (place / "manifest.json").read_bytes()
    for name, kernel in bundle.kernels.items():
        entry = bundle.entry(name)
        stored = json.loads(bundle.read(kernel.file))
        unread = "edges", "compared"  # release 0.2 made its keys from these
        assert json.loads(codec.encode_entry(entry)) == {
            k: stored[k] for k in stored if k not in unread
        }
        for shard in map(bundle.read, entry.shards["sm_90"]):
            assert codec.encode_shard(codec.decode_shard(json.loads(shard))) == shard
    for name, _, variant in variants_of(bundle):
        assert symbol_of(name, variant.params, variant.hints, variant.jit_padding) == variant.symbol


def rewritten(project):
    """Writes the recorded file as `record` now would, and gives the count of its calls."""
    old, new = Recorded(), Recorded()
    old.read(path := project.root / "tile.recorded.toml")
    path.write_text(old.text())
    new.read(path)
    assert vars(new) == vars(old)
    return old.count()


def test_its_recorded_file_opens_whole_and_builds(project):
    shutil.copytree(FORMAT_1 / "live", project.root, dirs_exist_ok=True)
    assert rewritten(project) == 7
    project.cli("build")
    old, new = (Bundle(f"{root}/pack/_tilebuild") for root in (FORMAT_1 / "live", project.root))
    assert old.by_fingerprint == new.by_fingerprint
    before, after = ({(v.params, v.hints) for *_, v in variants_of(b)} for b in (old, new))
    assert before <= after


FORMAT_2_CALLS = """
import struct, warnings, cuda.tile as ct
warnings.simplefilter("ignore")
tilebuild.activate("pack")
import library
from projects import launched

def lifted(name, *args):
    # What the variant checks of each lifted constant, which is the same loaded and live.
    found = []
    for kernel in getattr(library, name), tilebuild.load("pack")[name]:
        try:
            ct.launch(0, (1,), kernel, args)
        except tilebuild.NoVariantError:
            found.append("miss")
            continue
        params = launched(driver, "pack").params
        found.append([tuple(p.lifted)[:4] for p in params if getattr(p, "lifted", None)])
    assert found[0] == found[1], found
    return found[0]

out, rows = Array(1024), (Array(65536), Array(64))
for kernel, args in library.recorded(Array):
    assert lifted(kernel._pyfunc.__name__, *args) == []
assert lifted("square", out, 46340, 0.1) == [(-46340, 46340, 1, None), (None, None, 1, None)]
assert lifted("square", out, 46341, 0.1) == "miss"
assert lifted("annotated", out, 77) == [(-(2**30), 2**30 - 1, 1, None)]
assert [lifted("row_sum", *rows, n)[0][2] for n in (512, 520, 501)] == [16, 1, 1]
assert [lifted("persistent", out, n, 9)[0][3] for n in (8, 9, 10)] == [2, 2, None]
assert lifted("persistent", out, 1, 0) == "miss"
sent = driver.capture("Qiiif", lambda: ct.launch(0, (1,), library.square, (out, 7, 0.25)))
assert struct.unpack("=Qiiif", sent)[3:] == (7, 0.25)

before = driver.launches
assert library.tuned_tile(out, 1024) == 64 and driver.launches == before  # from the table
library.MODE = library.Mode.DOWN
assert tilebuild.which(0, library.persistent, (out, 10, 9)) is None
"""


def test_format_2_serves_its_ranges_loaded_and_live(project):
    assert main(["verify", str(FORMAT_2 / "pack")]) == 0
    project.python(FORMAT_2_CALLS, PYTHONPATH=f"{FORMAT_2}:{TESTS}", TILEBUILD_STRICT=1)


def test_the_recorded_file_of_format_2_opens_whole_and_builds(project):
    shutil.copytree(FORMAT_2, project.root, dirs_exist_ok=True)
    assert rewritten(project) == 11
    project.cli("build")
    old, new = (Bundle(f"{root}/pack/_tilebuild") for root in (FORMAT_2, project.root))
    assert old.entry("library:fill").searches == new.entry("library:fill").searches != ()
    script = """
        tilebuild.activate("pack")
        import library
        for kernel, args in library.recorded(Array):
            assert tilebuild.which(0, kernel, args).layout == "seen"
    """
    project.python(script, TILEBUILD_STRICT=1)


FORMAT_3_CALLS = """
import struct, cuda.tile as ct
tilebuild.activate("pack")
import library
from projects import launched

def kind(kernel, args):
    ct.launch(0, (1,), kernel, args)
    return launched(driver, "pack").kind

for n in range(16, 4097, 16):
    assert kind(*library.mean_call(Array, n)) == ("fixed-loop" if n <= 512 else "general")
sent = driver.capture("QiiQiiiif", lambda: kind(*library.mean_call(Array, 1024)))
assert struct.unpack("=QiiQiiiif", sent)[6:] == (1024, 4, 1 / 1024)
for kernel, args in library.recorded(Array):
    kind(kernel, args)
assert kind(library.persistent, (Array(1024), 7, 9)) == "single-pass"  # the front end matches it
kind(tilebuild.load("pack")["library:make_scale(n=3)"], (Array(16),))
assert tilebuild.stats() == {"hits": 263, "slow": 0, "jit": 0, "misses": 0}
"""


def test_format_3_serves_its_sweep_loaded_and_live(project):
    assert main(["verify", str(FORMAT_3 / "pack")]) == 0
    project.python(FORMAT_3_CALLS, PYTHONPATH=f"{FORMAT_3}:{TESTS}", TILEBUILD_STRICT=1)


def test_the_recorded_file_of_format_3_opens_whole_and_serves_the_same(project):
    shutil.copytree(FORMAT_3, project.root, dirs_exist_ok=True)
    assert rewritten(project) == 9
    assert (project.root / "tile.recorded.toml").read_text() == (
        FORMAT_3 / "tile.recorded.toml"
    ).read_text()
    project.cli("build")
    project.python(FORMAT_3_CALLS, TILEBUILD_STRICT=1)


@pytest.mark.parametrize("command", ["verify", "doctor"])
def test_only_a_bundle_that_release_0_2_lifted_is_to_be_rebuilt(command, capfd):
    for root, is_advised in (FORMAT_1 / "live", False), (FORMAT_2, True), (FORMAT_3, False):
        assert main([command, str(root / "pack")]) == 0
        assert ("rebuild pack" in capfd.readouterr().out) == is_advised
