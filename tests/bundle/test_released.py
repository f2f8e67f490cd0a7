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
from tilebuild.bundle import codec
from tilebuild.bundle.reader import Bundle
from tilebuild.bundle.symbols import symbol_of
from tilebuild.cli.main import main
from tilebuild.record.file import Recorded

FORMAT_1 = TESTS / "fixtures/format1"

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


@pytest.mark.parametrize("package", ["released", "live/pack"])
def test_what_is_stored_is_encoded_as_it_was(package):
    bundle = Bundle(str(place := FORMAT_1 / package / "_tilebuild"))
    assert codec.encode_manifest(bundle.manifest) == (place / "manifest.json").read_bytes()
    for name, kernel in bundle.kernels.items():
        entry = bundle.entry(name)
        assert codec.encode_entry(entry) == bundle.read(kernel.file)
        for shard in map(bundle.read, entry.shards["sm_90"]):
            assert codec.encode_shard(codec.decode_shard(json.loads(shard))) == shard
    for name, _, variant in variants_of(bundle):
        assert symbol_of(name, variant.params, variant.hints) == variant.symbol


def test_its_recorded_file_opens_whole_and_builds(project):
    shutil.copytree(FORMAT_1 / "live", project.root, dirs_exist_ok=True)
    recorded = Recorded()
    recorded.read(path := project.root / "tile.recorded.toml")
    unmarked = 'args = { out = "T[:]", x = "T[:]" }'
    marked = 'args = { out = { type = "T[:]", seen = {} }, x = "T[:]" }'
    assert (recorded.count(), recorded.text()) == (7, path.read_text().replace(unmarked, marked))
    project.cli("build")
    old, new = (Bundle(f"{root}/pack/_tilebuild") for root in (FORMAT_1 / "live", project.root))
    assert old.by_fingerprint == new.by_fingerprint
    before, after = ({(v.params, v.hints) for *_, v in variants_of(b)} for b in (old, new))
    assert before <= after
