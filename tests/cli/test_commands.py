import json
import struct
import zipfile
from base64 import urlsafe_b64encode
from hashlib import sha256

import pytest

from projects import FILL, FILL_TABLE
from tilebuild.cli.main import main

COMMANDS = [
    "init",
    "plan",
    "build",
    "embed",
    "inspect",
    "verify",
    "doctor",
    "record",
    "coverage",
    "cache",
]


@pytest.fixture
def cli(capfd):
    def cli(*arguments, status=0):
        capfd.readouterr()
        assert main(list(map(str, arguments))) == status
        out, err = capfd.readouterr()
        return json.loads(out) if "--json" in arguments else out + err

    return cli


@pytest.mark.parametrize("command", COMMANDS)
def test_help(command, capfd):
    with pytest.raises(SystemExit) as caught:
        main([command, "--help"])
    assert caught.value.code == 0
    assert f"usage: tilebuild {command}" in capfd.readouterr().out


def test_a_package_where_pyproject_toml_puts_it(project, cli):
    project.configure().write("pyproject.toml", "tool.setuptools.packages.find.where = ['code']")
    project.write("code/.keep", "")
    project.directory.rename(project.root / "code" / project.name)
    cli("build", project.root)
    assert cli("inspect", project.root, "--json")["variants"] == 1


def test_plan_compiles_and_writes_nothing(project, cli, tmp_path):
    project.configure(archs="80, 90", top="")
    report = cli("plan", project.root, "--cache-dir", tmp_path / "cache", "--json")
    counts = {"variants": 4, "cached": 0}
    assert report["kernels"] == {f"{project.name}.kernels:fill": {"sm_80": counts, "sm_90": counts}}
    assert not project.place.exists() and not (tmp_path / "cache/v1").exists()
    project.configure(FILL_TABLE.replace("16", "17"))
    assert "would fail" in cli("plan", project.root, status=1)
    assert "`tilebuild init` writes one" in cli("plan", tmp_path, status=1)


def test_inspect(zoo, cli):
    report = cli("inspect", "zoo", "--json")
    variants = report["kernels"]["zoo.kernels:matmul"]["sm_90"]["variants"]
    assert variants[0]["layout"] == "packed"
    assert variants[0]["shared"] > 8192 and variants[0]["registers"] > 16
    assert f"zoo: {report['variants']} variants of 16 kernels" in cli("inspect", "zoo")
    assert 'constants = { C = "naïve" }' in cli("inspect", "zoo", "-v")


def test_spills_are_reported(project, cli):
    kernels = FILL.replace("@ct.kernel", "@ct.kernel(occupancy=16)").replace(
        "ct.full((TILE,), 5, out.dtype)", "(lambda x: x / ct.sum(x))(ct.load(out, (0,), (TILE,)))"
    )
    project.configure(FILL_TABLE.replace("16", "16384"), kernels, archs="80").build()
    [archs] = cli("inspect", project.directory, "--json")["kernels"].values()
    assert archs["sm_80"]["variants"][0]["spills"] > 0


@pytest.fixture
def wheel(project, tmp_path):
    project.configure().build()

    def wheel(tag=None, requires="tilebuild>=0.1", change=lambda files: None):
        files, tag = project.files(), tag or f"manylinux_2_17_{project.build().host}"
        change(files)
        path = tmp_path / f"p-1-py3-none-{tag}.whl"
        files = {f"p/_tilebuild/{name}": data for name, data in files.items()} | {
            "p/__init__.py": b"raise SystemExit('imported')",
            "p-1.dist-info/WHEEL": f"Tag: py3-none-{tag}\n".encode(),
            "p-1.dist-info/METADATA": f"Name: p\nRequires-Dist: {requires}\n".encode(),
        }
        digests = {n: urlsafe_b64encode(sha256(x).digest()).decode()[:-1] for n, x in files.items()}
        rows = (f"{name},sha256={digests[name]},{len(data)}\n" for name, data in files.items())
        with zipfile.ZipFile(path, "w") as archive:
            for name, data in {**files, "p-1.dist-info/RECORD": "".join(rows)}.items():
                archive.writestr(name, data)
        return path

    return wheel


def fatbin(files):
    return next(name for name in files if name.endswith(".fatbin"))


def relabel(files):
    """Put another arch in the fatbin, and mend every digest above it."""
    name = fatbin(files)
    data = files[name][:44] + struct.pack("<I", 80) + files[name][48:]
    while name:
        old, new = (sha256(x).hexdigest().encode() for x in (files[name], data))
        files[name] = data
        name = next((parent for parent, text in files.items() if old in text), None)
        data = name and files[name].replace(old, new)


def promise_more(files):
    files["manifest.json"] = files["manifest.json"].replace(b'"sm_90"', b'"sm_90", "sm_100"')


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"tag": "any"}, "the platform tag is any"),
        ({"tag": "manylinux_2_17_ppc64le"}, "the platform tag is"),
        ({"requires": "numpy"}, 'add "tilebuild>=0.1"'),
        ({"requires": "tilebuild"}, 'add "tilebuild>=0.1"'),
        ({"requires": "tilebuild>=0.0.9"}, 'add "tilebuild>=0.1"'),
        ({"requires": "tilebuild-extras>=1"}, 'add "tilebuild>=0.1"'),
        ({"requires": 'tilebuild>=0.1; extra == "gpu"'}, 'add "tilebuild>=0.1"'),
        ({"change": lambda files: files.pop(fatbin(files))}, "not in the wheel"),
        ({"change": lambda files: files.update({fatbin(files): b"x"})}, "cut short or altered"),
        ({"change": lambda files: files.update({"old.fatbin": b""})}, "does not list it"),
        ({"change": lambda files: files.clear()}, "holds no bundles"),
        ({"change": relabel}, "is listed for sm_90, and has no cubin for it"),
        ({"change": promise_more}, "sm_100 is promised"),
    ],
)
def test_verify_finds(wheel, cli, options, problem):
    [found] = cli("verify", wheel(**options), "--json", status=1)["problems"]
    assert problem in found


def test_verify_loads_each_variant(wheel, cli, driver):
    assert cli("verify", wheel(requires="tilebuild (~=0.1.0)"), "--json")["loaded"] == 1
    assert "by URL" in cli("verify", wheel(requires="tilebuild @ git+file://localhost/tilebuild"))
    driver.fail_in, driver.fail_with = b"cuKernelGetFunction", 209
    assert "CUDA_ERROR_NO_BINARY_FOR_GPU" in cli("verify", wheel(), status=1)
    assert "0 loaded" in cli("verify", wheel(), "--no-gpu")


def test_what_is_no_wheel_or_package(project, cli):
    assert "as a wheel" in cli("inspect", project.write("a.whl", "text"), status=1)
    assert "not an installed package" in cli("inspect", "no_such_package", status=1)
    assert "`tilebuild build` makes it" in cli("inspect", project.name, status=1)


def test_doctor(project, cli):
    assert "can build kernels" in cli("doctor")
    project.configure(archs="120").build()
    assert "GPU 0 needs sm_90" in cli("doctor", project.name, status=1)
    project.configure().build()
    assert "it loads; GPU 1 needs sm_80" in cli("doctor", project.name)
    assert cli("doctor", project.name, "--json")["run"]["ok"]


def test_verify_reads_the_whole_wheel(wheel, cli):
    good = (path := wheel()).read_bytes()
    method = good.rindex(b"PK\x01\x02") + 10
    for damaged in (
        good.replace(b"imported", b"importeD"),
        good[:method] + b"\x09" + good[method + 1 :],
    ):
        path.write_bytes(damaged)
        assert "is damaged at" in cli("verify", path, status=1)
