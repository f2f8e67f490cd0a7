"""A build that fails says where and why, and leaves things as they were."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from projects import FILL, FILL_TABLE

# Minutes of work for the compiler.
SLOW = f"""{FILL}
@ct.kernel
def slow(a, b, c):
    ct.store(c, (0, 0), ct.load(a, (0, 0), (1024, 512)) @ ct.load(b, (0, 0), (512, 1024)))
"""
SLOW_TABLE = """
[kernel.slow]
args = { a = "float32[:, :]", b = "float32[:, :]", c = "float32[:, :]" }
layouts = "strided"
"""


def marked_processes(mark):
    """Those that have `mark` in their environment, as TMPDIR."""
    found = []
    for folder in Path("/proc").glob("[0-9]*"):
        try:
            if str(mark).encode() in (folder / "environ").read_bytes():
                found.append((folder / "comm").read_text().strip())
        except OSError:
            continue
    return found


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_all_failures_come_together_with_their_places(project, capfd):
    project.configure().build()
    before = project.files()
    tables = """
        [kernel.fill]
        args = { out = ["float32[:]", "float8_e5m2[:]"] }
        constants = { TILE = [16, 48] }
        [kernel.other]
        args = { out = "float32[:]" }
        runtime = { TILE = "int32" }
    """
    project.configure(tables, FILL + FILL.replace("fill", "other"), archs="80, 90")
    message = project.failure(capfd)
    assert "7 variants failed to compile" in message
    fp8, power, constant = sorted(
        message.split("\n\n")[1:-1], key=lambda text: ("other" in text, "two" in text)
    )
    assert power.startswith("PKG.kernels:fill: PKG/kernels.py:6: ")
    assert '"float32[:]" }\n    constants = { TILE = 48 }\n    archs = ["sm_80", "sm_90"]' in power
    assert "PKG/kernels.py:6: float8_e5m2 is not supported on sm_80" in fp8
    assert 'constants = { TILE = 16 }\n    archs = ["sm_80"]' in fp8
    assert "PKG/kernels.py:12: " in constant and "needs a true constant" in constant
    assert project.files() == before


def test_an_edit_during_the_build_fails_it(project, capfd, monkeypatch):
    def edit(*_):
        project.write("PKG/kernels.py", FILL.replace("5", "7"))

    monkeypatch.setattr("tilebuild.console.say", edit)
    assert "PKG/kernels.py changed during the build" in project.configure().failure(capfd)
    assert not project.place.exists()


def test_a_crash_of_the_front_end_is_called_one(project, capfd):
    source = "import cuda.tile as ct\n@ct.kernel\ndef k(a): pass"
    project.configure("[kernel.k]\nargs.a = 'float4_e2m1fn_x2[:]'", source, archs="100")
    assert "cuda-tile failed with KeyError: <DType" in project.failure(capfd)


def test_max_size_names_the_largest_kernels(project, capfd):
    message = project.configure(top='max-size = "1 kB"').failure(capfd)
    assert "the limit is 1.0 kB" in message and "kB  PKG.kernels:fill" in message
    assert not project.place.exists()


def test_a_timeout_leaves_no_process(project, tmp_path):
    project.configure(SLOW_TABLE, SLOW, archs="80, 90", top="timeout = 2")
    output = project.cli("build", status=1, TMPDIR=tmp_path)
    assert "PKG.kernels:slow".replace("PKG", project.name) in output
    assert "the compiler ran for more than 2 s" in output
    assert marked_processes(f"TMPDIR={tmp_path}") == []


@pytest.mark.parametrize(
    ("how", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 130), (signal.SIGKILL, -9)]
)
def test_a_stopped_build_keeps_its_work_and_the_old_bundle(project, tmp_path, capfd, how, status):
    cache = tmp_path / "cache"
    project.configure().build()
    before, wider = project.files(), FILL_TABLE.replace("16", "64")
    project.configure(wider + SLOW_TABLE, SLOW)
    command = [
        sys.executable,
        "-m",
        "tilebuild",
        "build",
        "-j2",
        "--cache-dir",
        cache,
        project.root,
    ]
    environment = {**os.environ, "TMPDIR": str(tmp_path)}
    with subprocess.Popen(
        command, env=environment, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    ) as build:
        try:
            wait_until(lambda: list(cache.glob("*/*/[0-9a-f]*")))
            wait_until(lambda: "tileiras" in marked_processes(f"TMPDIR={tmp_path}"))
        finally:
            build.send_signal(how)
    assert build.returncode == status
    wait_until(lambda: not marked_processes(f"TMPDIR={tmp_path}"))
    assert "Traceback" not in capfd.readouterr().err
    assert project.files() == before
    project.configure(wider, SLOW).build("--cache-dir", str(cache))
    assert "1 from the cache, 0 compiled" in capfd.readouterr().err


def test_a_new_hard_link_is_no_edit(project, monkeypatch, tmp_path):
    links = (tmp_path / str(number) for number in range(9))
    source = project.configure().directory / "kernels.py"
    monkeypatch.setattr("tilebuild.console.say", lambda _: os.link(source, next(links)))
    assert project.build().kernels and source.stat().st_nlink > 1
