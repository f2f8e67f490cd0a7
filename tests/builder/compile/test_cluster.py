"""A real Dask scheduler and workers, on loopback."""

import asyncio
import json
import os
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, closing
from dataclasses import replace

import pytest

from projects import FILL_TABLE
from tilebuild.builder import project as project_module
from tilebuild.builder.children.processes import Children
from tilebuild.builder.compile.cluster import Cluster
from tilebuild.builder.compile.toolchain import CompileJob, find_toolchain
from tilebuild.cutile.model import Rejected

distributed = pytest.importorskip("distributed")


@pytest.fixture
def cluster(tmp_path):
    """The scheduler's address, and its two workers."""
    with ExitStack() as stack:

        def start(*arguments):
            command = [sys.executable, "-m", "dask", *arguments, "--host", "127.0.0.1"]
            command += ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
            environment = {**os.environ, "TMPDIR": str(tmp_path)}
            process = stack.enter_context(subprocess.Popen(command, cwd=tmp_path, env=environment))
            stack.callback(process.kill)
            return process

        file = str(tmp_path / "scheduler.json")
        start("scheduler", "--port", "0", "--scheduler-file", file)
        workers = [
            start("worker", "--scheduler-file", file, "--nthreads=1", "--no-nanny")
            for _ in range(2)
        ]
        with distributed.Client(scheduler_file=file, timeout=60) as client:
            client.wait_for_workers(2, timeout=60)
            yield client.scheduler.address, workers, client


@pytest.mark.slow
def test_a_cluster_gives_the_local_bundle_though_a_worker_dies(
    project, cluster, tmp_path, capfd, monkeypatch
):
    address, workers, client = cluster
    project.configure(
        FILL_TABLE.replace("16", "[16, 32, 64, 128]"), archs="80, 86, 89, 90, 100, 120", top=""
    )
    cache = tmp_path / "cache"
    command = [sys.executable, "-m", "tilebuild", "build", project.root, "--json"]
    environment = {**os.environ, "TILEBUILD_SCHEDULER": address, "TILEBUILD_CACHE_DIR": str(cache)}
    pids, busy = client.run(os.getpid), []
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) as build:
        while not (busy and list(cache.glob("*/*/*"))):
            assert build.poll() is None
            time.sleep(0.01)
            busy = [pids[worker] for worker, tasks in client.processing().items() if tasks]
        next(worker for worker in workers if worker.pid == busy[0]).kill()
        summary = json.loads(build.stdout.read())
    assert (build.returncode, summary["variants"], summary["cached"]) == (0, 96, 0)
    remote = project.files()
    project.build("--cache-dir", str(tmp_path / "local"))
    assert project.files() == remote

    other = replace(find_toolchain(), identity="another")
    monkeypatch.setattr(project_module, "find_toolchain", lambda: other)
    assert "these workers have another compiler" in project.failure(capfd, "--scheduler", address)


@pytest.mark.slow
def test_no_scheduler_at_the_address(project, capfd):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{reserved.getsockname()[1]}"
        message = project.configure().failure(capfd, "--scheduler", address)
    assert f"cannot reach a Dask scheduler at {address}" in message


def test_a_slow_download_is_waited_for(cluster, monkeypatch):
    address, _, _ = cluster
    gather = distributed.Client._gather

    async def slowly(*args, **keywords):
        await asyncio.sleep(1.5)
        return await gather(*args, **keywords)

    monkeypatch.setattr(distributed.Client, "_gather", slowly)
    toolchain = find_toolchain()
    with closing(Cluster(address, toolchain, Children())) as remote, pytest.raises(Rejected):
        remote.compile(CompileJob(b"no bytecode", "sm_90", 3, os.uname().machine, False), 60)
