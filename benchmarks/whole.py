"""A pack of all of Liger's cuTile operators, made with no GPU and kept in build/packs/whole.

LIGER_SOURCE names Liger's unpacked source distribution, which has its tests. The operators of
examples/liger_pack come from that example's sweep, and `widen` writes one for the rest. A stage
whose result is there already is not run again.
"""

import importlib
import json
import os
import re
import runpy
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import tilebuild
from benchmarks import operators, packs
from benchmarks.measure import Result, figure
from benchmarks.ranges import HOME, cpu_minutes

ROOT, EXAMPLE = HOME / "whole", packs.REPOSITORY / "examples/liger_pack"
DTYPES = "bfloat16", "float16", "float32"
IN_THE_EXAMPLE = "cross_entropy fused_linear_cross_entropy geglu layer_norm rms_norm swiglu"
THE_REST = """dyt fused_add_rms_norm fused_linear_scaled_cross_entropy group_norm grpo_loss jsd
kl_div llama4_rope multi_token_attention poly_norm qwen2vl_mrope rope softmax sparsemax"""
SETTINGS = """budget = "20 MB"
exclude = ["liger_kernel.ops.backends._cutile.*"]  # Liger takes these only on newer cards
"""


# The edits to the script. The first pattern that matches STEP.SIZE gives what public models have.
NARROWER: dict[str, Sequence[int]] = {
    r"^_(cross_entropy|layer_norm|rms_norm|gelu_mul|si_lu_mul)\.": (),  # the example has these
    r"_3\.|_4\.|softmax_2|sparsemax_2|_attention_2|rope_(for|back)|_text_|_dyt\.": (),  # duplicates
    r"rope\.columns": (64, 128, 256),
    r"rope\.group": range(1, 9),
    r"4_rope\.(k_)?rows|[m_]rope\.depth": range(1, 17),
    r"(grpo_loss|jsd|div_loss)(_2)?\.columns|weight_rows$": (32000, 50257, 128256, 151936, 262144),
    r"\.columns": range(512, 16385, 128),
    r"ids_columns|ratio_columns": (4, 128, 1024),
}


def tests_of(names: str) -> list[str]:
    """A command. The tests of several ranks would wait for real GPUs."""
    folders = (Path(os.environ["LIGER_SOURCE"], "test", x) for x in ("transformers", "cutile"))
    files = (folder / f"test_{name}.py" for folder in folders for name in names.split())
    # The installed Liger is tested, and not the source beside the tests.
    options = (
        "-q",
        "-k",
        "not dtensor",
        "-oaddopts=",
        "-opythonpath=.",
        "-olog_cli=false",
        "--tb=no",
    )
    return packs.module("pytest", *options, *filter(Path.exists, files))


def measure(scratch: Path) -> Iterator[Result]:
    os.environ["LIGER_KERNEL_IMPL"] = "cutile"
    for stage in _widened, _swept, _tested, _built:
        if not (done := ROOT / f"{stage.__name__}.json").exists():
            before = cpu_minutes()
            stage()
            done.write_text(json.dumps(cpu_minutes() - before))
        limit = 60 if stage is _built else None
        yield figure(f"{stage.__name__[1:]}, CPU time", json.loads(done.read_text()), "min", limit)


def _widened() -> None:
    ROOT.mkdir(parents=True, exist_ok=True)
    packs.command(ROOT, "init", "--new", "whole_pack", "--archs", "sm_90,sm_80")
    with open(ROOT / "tile.toml", "a") as file:
        file.write(SETTINGS)
    report = packs.command(ROOT, "widen", "--pretend=H100", "--", *packs.module(__name__))
    (ROOT / "widen.txt").write_text(report)


def _swept() -> None:
    shutil.copy(EXAMPLE / "tile.recorded.toml", ROOT)
    _record("--points=100", "--", *packs.module(__name__, "sweep"))


def _tested() -> None:
    """The tests are recorded too, since their sizes are far from those of models."""
    _record("--", *tests_of(f"{IN_THE_EXAMPLE} {THE_REST}"))


def _record(*words: str) -> None:
    command = packs.module("tilebuild", "record", "--pretend=H100", *words)
    subprocess.run(command, cwd=ROOT, env=packs.environment(), stdout=sys.stderr)


def _built() -> None:
    packs.build(ROOT, "--archs=sm_90")


def _sweep(step: Any, sweep: Any = tilebuild.sweep, /, **domains: Any) -> None:
    for name, domain in domains.items():
        where = f"{step.__name__.replace('run_liger_', '_')}.{name}"
        found = (values for pattern, values in NARROWER.items() if re.search(pattern, where))
        if (values := next(found, None)) is not None:
            domains[name] = [value for value in values if value in domain] or values and domain
    if all(domains.values()):
        sweep(step, **domains)


if __name__ == "__main__":
    if sys.argv[1:] == ["sweep"]:
        with mock.patch("tilebuild.sweep", _sweep):
            runpy.run_path("sweep.py", run_name="__main__")
    else:
        importlib.import_module("pytest").main(tests_of(THE_REST)[3:])
        for dtype in DTYPES:
            for one in operators.liger_steps("Qwen2.5 7B", 512, dtype):
                one()
