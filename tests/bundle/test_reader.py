"""A damaged bundle is refused before the driver sees any of it."""

import json

import pytest

import tilebuild
from standin import Array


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
        edit_manifest(lambda m: m.update(format=4, needs="0.7", kernels=None)),
        "has bundle format 4.*Upgrade tilebuild to 0.7",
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
