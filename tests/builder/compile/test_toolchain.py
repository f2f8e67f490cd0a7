import os
import pty
import struct
import subprocess
import sys
import termios

import pytest

from projects import variants_of
from tilebuild import console
from tilebuild.builder.children.processes import Children
from tilebuild.builder.compile import toolchain
from tilebuild.builder.compile.capacity import default_jobs


@pytest.fixture
def fresh(project, tmp_path, monkeypatch):
    monkeypatch.setenv("TILEBUILD_CACHE_DIR", str(tmp_path / "cache"))
    return project.configure()


def test_the_environment_cannot_derail_the_compiler(fresh, tmp_path, monkeypatch):
    fresh.build("--cache-dir", str(tmp_path / "clean"))
    before = fresh.files()
    fresh.write("old-toolkit/bin/ptxas", "#!/bin/sh\nexit 1").chmod(0o755)
    fresh.write("old-toolkit/nvvm/lib64/libnvvm.so", "")
    for name in "CUDA_HOME", "CUDA_PATH", "CUDA_ROOT":
        monkeypatch.setenv(name, str(fresh.root / "old-toolkit"))
    monkeypatch.setenv("PATH", f"{fresh.root}/old-toolkit/bin:{os.environ['PATH']}")
    monkeypatch.setenv("CUDA_TILE_TESTING_DISABLE_DIV", "1")
    fresh.build()
    assert fresh.files() == before


def test_a_system_compiler_is_used_and_named(fresh, capfd, monkeypatch):
    tileiras = toolchain.find_toolchain().tileiras
    monkeypatch.setattr(toolchain, "_pip_tileiras", lambda: None)
    if not os.path.exists("/usr/local/cuda/bin/tileiras"):
        monkeypatch.setenv("PATH", "")
        monkeypatch.delenv("CUDA_HOME", raising=False)
        assert "tileiras, the tile compiler, is not installed" in fresh.failure(capfd)
    monkeypatch.setenv("PATH", str(tileiras.parent))
    fresh.build()
    assert f"({tileiras})" in capfd.readouterr().err


@pytest.mark.parametrize(("host", "machine"), [("x86_64", 62), ("aarch64", 183)])
def test_the_cubins_host_code_is_for_the_host(fresh, monkeypatch, host, machine):
    cubins, read = [], toolchain.resources_in
    monkeypatch.setattr(
        toolchain, "resources_in", lambda cubin: cubins.append(cubin) or read(cubin)
    )
    [(*_, variant)] = variants_of(bundle := fresh.build("--host", host))
    inner = cubins[0].index(b"\x7fELF", 1)
    assert (bundle.host, struct.unpack_from("<H", cubins[0], inner + 18)[0]) == (host, machine)
    assert 0 < variant.resources.registers < 64
    assert len(bundle.read(variant.fatbin)) < len(cubins[0]) / 2


def test_killing_a_child_kills_its_children(tmp_path):
    with pytest.raises(subprocess.TimeoutExpired):
        Children().run(["sh", "-c", f"sleep 60 & echo $! > {tmp_path}/pid; wait"], 0.5)
    stat = f"/proc/{(tmp_path / 'pid').read_text().strip()}/stat"
    wait = f'while grep -qs ") [^Z] " {stat}; do sleep 0.05; done'
    assert subprocess.run(["sh", "-c", wait], timeout=10).returncode == 0


@pytest.mark.parametrize(
    ("cgroup", "files", "jobs"),
    [
        ("0::/", {"cpu.max": "max 100000", "memory.max": "max"}, 16),
        ("0::/", {"cpu.max": "250000 100000"}, 3),
        ("0::/a/b", {"a/memory.max": str(4 << 30), "a/b/cpu.max": "800000 100000"}, 4),
        ("0::/", {"memory.max": "100000000"}, 1),
        (
            "3:cpu,cpuacct:/x",
            {"cpu,cpuacct/cpu.cfs_quota_us": "200000", "cpu,cpuacct/cpu.cfs_period_us": "100000"},
            2,
        ),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 16),
        ("4:memory:/", {"memory/memory.limit_in_bytes": str(5 << 30)}, 5),
    ],
)
def test_the_default_job_count_respects_a_container(project, monkeypatch, cgroup, files, jobs):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(16))
    monkeypatch.setattr(os, "sysconf", lambda name: 1 << 20)
    project.write("proc/self/cgroup", cgroup)
    for name, text in files.items():
        project.write(f"sys/fs/cgroup/{name}", text)
    assert default_jobs(project.root) == jobs


def test_progress_is_one_line_on_a_terminal_and_many_in_a_log(fresh, capfd, monkeypatch):
    monkeypatch.setattr(console, "_SECONDS_A_LINE", 0.005)
    fresh.build()
    log = capfd.readouterr().err
    assert f"0 of 1 variants; {fresh.name}.kernels:fill has taken" in log and "\r" not in log
    ours, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    subprocess.run(
        [sys.executable, "-m", "tilebuild", "build", fresh.root], stderr=terminal, check=True
    )
    assert b"\r\x1b[K" in os.read(ours, 10_000)
    os.close(ours)
    os.close(terminal)
