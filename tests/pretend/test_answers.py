"""The pretend GPU answers as a real one did, and runs jobs that were not written for it."""

import json
import shutil
import sys

import pytest

from projects import TESTS, run

# Only the real one raises here, or tells these apart. docs/pretend.md lists them.
KNOWN = ("np.asarray(x)", "isinstance(a, torch.FloatTensor)")
RECORD = "record", "--pretend", "H100", "--", sys.executable
TWO_RANKS = "-m torch.distributed.run --standalone --local-addr 127.0.0.1 --nproc-per-node 2"


def test_each_answer_is_that_of_a_real_gpu(tmp_path):
    output = run(
        sys.executable, "-m", "tilebuild", *RECORD, TESTS / "pretend/questions.py", cwd=tmp_path
    )
    given = json.JSONDecoder().raw_decode(output[output.index("{\n") :])[0]
    real = json.loads((TESTS / "pretend/answers.json").read_text())
    assert given.keys() == real.keys()
    assert {
        q: (real[q], given[q]) for q in real if given[q] != real[q] and not q.endswith(KNOWN)
    } == {}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("job", "launcher", "rows"),
    [("generate", "", "[3, 6, 15, 30]"), ("train", "", "192"), ("parallel", TWO_RANKS, "[7, 14]")],
)
def test_a_job_is_recorded_and_then_served(rows_pack, job, launcher, rows, monkeypatch):
    monkeypatch.setenv("USE_HUB_KERNELS", "0")  # or transformers downloads native kernels
    shutil.copy(TESTS / "fixtures/library/jobs.py", rows_pack.root)
    command = *RECORD[1:], *launcher.split(), "jobs.py", job
    rows_pack.cli("record", *command)
    assert f"ROWS = {rows}" in (rows_pack.root / "tile.recorded.toml").read_text()
    rows_pack.build()
    rows_pack.cli("coverage", *command)
