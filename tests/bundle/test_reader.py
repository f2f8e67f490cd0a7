"""A damaged bundle is refused before the driver sees any of it."""

import json
import warnings

import pytest

import tilebuild
from projects import FILL, FILL_TABLE
from standin import Array
from tilebuild.bundle.reader import Bundle
from tilebuild.bundle.storage import codec
from tilebuild.bundle.storage.origin import why_rebuild
from tilebuild.runtime.live import matching


def edit_manifest(change):
    def damage(place):
        manifest = json.loads((place / "manifest.json").read_text())
        change(manifest)
        (place / "manifest.json").write_text(json.dumps(manifest))

    return damage


def edit_file(pattern, change):
    def damage(place):
        [file] = place.glob(pattern)
        file.write_bytes(change(file.read_bytes())) if change else file.unlink()

    return damage


def rename_entry(name):
    return edit_manifest(lambda m: next(iter(m["kernels"].values()))["file"].__setitem__(0, name))


DAMAGE = {
    "missing fatbin": (edit_file("*.fatbin", None), "cannot read .*fatbin: No such file"),
    "cut fatbin": (edit_file("*.fatbin", lambda b: b[:-9]), "fatbin was cut short or altered"),
    "altered fatbin": (edit_file("*.fatbin", lambda b: b[:99] + b"?" + b[100:]), "altered"),
    "loosened assumption": (
        edit_file("*.sm_90.*.json", lambda b: b.replace(b'"base":16', b'"base":1')),
        "json was cut short or altered",
    ),
    "cut manifest": (edit_file("manifest.json", lambda b: b[:40]), "manifest.json is malformed"),
    "binary manifest": (edit_file("manifest.json", lambda b: b"\xff\0\xfe"), "malformed"),
    "manifest is a list": (edit_file("manifest.json", lambda b: b"[]"), "malformed"),
    "bottomless manifest": (edit_file("manifest.json", lambda b: b"[" * 10**5), "malformed"),
    "no kernels key": (edit_manifest(lambda m: m.pop("kernels")), "malformed.*kernels"),
    "format as text": (edit_manifest(lambda m: m.update(format="1")), "no format number"),
    "newer format": (
        edit_manifest(lambda m: m.update(format=99, needs="0.7", kernels=None)),
        "has bundle format 99.*Upgrade tilebuild to 0.7",
    ),
    "other host": (edit_manifest(lambda m: m.update(host="riscv64")), "built for riscv64 hosts"),
    "name goes up": (rename_entry("../kernels.py"), "outside the bundle"),
    "absolute name": (rename_entry("/dev/null"), "outside the bundle"),
}


@pytest.mark.parametrize("case", DAMAGE)
def test_damage(driver, project, case, monkeypatch):
    damage, message = DAMAGE[case]
    monkeypatch.setattr(tilebuild.runtime.driver, "_libraries", {})
    project.configure().build()
    damage(project.place)
    before = driver.loads, driver.launches
    for _ in range(2):
        with pytest.raises(tilebuild.BundleError, match=message):
            tilebuild.launch(0, (1,), project.load().fill, (Array(16), 16))
    assert (driver.loads, driver.launches) == before


def test_a_launch_reads_one_shard_of_a_large_kernel(driver, project):
    kernels = "import cuda.tile as ct\n@ct.kernel\ndef k(N: ct.Constant): pass"
    project.configure(f"[kernel.k]\nconstants.N = {list(range(150))}", kernels).build()
    kernel, symbols = project.load().k, set()
    tilebuild.launch(0, (1,), kernel, (7,))
    assert len(tilebuild.runtime.packages.require(project.name)._shards) == 1
    for number in range(150):
        tilebuild.launch(0, (1,), kernel, (number,))
        symbols.add(driver.symbol)
    assert len(symbols) == 150
    assert [config.constants["N"] for config in kernel.configs()] == list(range(150))


def test_no_flipped_bit_in_a_manifest_gives_another_error_than_our_own(project, monkeypatch):
    monkeypatch.setenv("TILEBUILD_STRICT", "1")
    project.configure().build()
    whole, kernel = (
        (manifest := project.place / "manifest.json").read_bytes(),
        project.module().fill,
    )
    outcomes = set()
    for index in (i for i, byte in enumerate(whole) if byte not in b" \n"):
        manifest.write_bytes(whole[:index] + bytes([whole[index] ^ 2]) + whole[index + 1 :])
        tilebuild.runtime.packages._bundles.clear(), matching._dispatchers.clear()
        try:
            with warnings.catch_warnings(action="ignore"):
                tilebuild.launch(0, (1,), kernel.replace_hints(), (Array(16), 16))
            outcomes.add("hit")
        except tilebuild.Error as error:
            outcomes.add(type(error).__name__)
    assert {"hit", "BundleError"} <= outcomes


def test_a_variant_that_computes_with_a_literal_past_int64_is_not_launched(project, monkeypatch):
    table = FILL_TABLE.replace("16", "[3, 4]")
    source = FILL.replace("(TILE,), 5", "(16,), TILE % 77")
    project.configure(table, source, top='generalize = true\nlayouts = "packed"').build()
    assert tilebuild.which(0, project.load().fill, (Array(16), 5))
    decode = codec.decode_shard  # as release 0.3 would have stored it
    wide = lambda data: json.loads(json.dumps(data).replace('"77"', f'"{2**64 - 59}"'))  # noqa: E731
    monkeypatch.setattr(codec, "decode_shard", lambda data: decode(wide(data)))
    tilebuild.runtime.packages._bundles.clear()
    assert not tilebuild.which(0, project.load().fill, (Array(16), 5))
    assert "rebuild" in why_rebuild(Bundle(str(project.place)))
