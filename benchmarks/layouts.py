"""TileGym's calls from the default layouts alone: each valid variant, forced, beside the JIT."""

import fcntl
import importlib
import json
import re
import runpy
import shutil
import sys
import tomllib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import tilebuild
from benchmarks import packs, replay
from benchmarks.measure import Result, compare
from benchmarks.tilegym import PACK, PROCESSES, TOLERANCE
from benchmarks.workloads import lift_compiler_timeouts
from tilebuild.cutile import hooks
from tilebuild.runtime import dispatch, driver, entry
from tilebuild.spec.toml import toml_value

DECODE = "gemma decode, 867 keys"


def measure(scratch: Path) -> Iterator[Result]:
    root = shutil.copytree(PACK, scratch / "pack", ignore=shutil.ignore_patterns("_tilebuild"))
    (root / "tile.toml").write_text(
        'package = "tilegym_pack"\narchs = "sm_90"\ninclude = "tile.recorded.toml"\n'
    )
    packs.command(root, "record", "--pretend", "H100", "--", *packs.module(__name__))
    recorded = root / "tile.recorded.toml"
    tables = _unmarked(tomllib.loads(recorded.read_text()))["kernel"]
    recorded.write_text("".join(f'kernel."{k}" = {toml_value(v)}\n' for k, v in tables.items()))
    env = packs.environment(packs.build(root), TILEBUILD_STRICT=1)

    def outcome(name: str) -> Any:
        """A process for each, since a fault ends its use of the GPU."""
        try:
            printed = packs.output(packs.module(__name__, name, scratch / "lock"), env)
        except SystemExit as error:
            print(f"{name} failed:\n{error}")
            return None
        return json.loads(printed.splitlines()[-1])

    names = [*_cases()]
    with ThreadPoolExecutor(PROCESSES) as pool:
        calls = dict(zip(names, pool.map(outcome, names), strict=True))
    for name, call in calls.items():
        if call:
            forced = f"{len(call['errors'])} variants differ by at most {max(call['errors']):.1e}"
            print(f"{name:28} {forced}{'; warns' * call['slow']}")
            yield compare(name, "the JIT", "us", [call["ours"]], [call["jit"]], 1.1)
    if wrong := [name for name, c in calls.items() if not c or max(c["errors"]) > TOLERANCE]:
        raise SystemExit(f"these differ from the JIT's results: {', '.join(wrong)}")


def _unmarked(value: Any) -> Any:
    if isinstance(value, dict):
        return {k: _unmarked(v) for k, v in value.items() if k not in ("seen", "search")}
    if isinstance(value, list):
        return [*map(_unmarked, value)]
    return (
        re.sub(r"\b\d+n\b", ":", re.sub(r"\b\d+n::", "::", value)) if type(value) is str else value
    )


def _cases() -> dict[str, Any]:
    workload = runpy.run_path(str(PACK / "workload.py"))
    shapes = (1, 16, 1, 128), (1, 4, 867, 128), (1, 4, 867, 128)
    decode = workload["ops"].gemma_attention_decode
    return {**workload["CASES"], DECODE: lambda: partial(decode, *workload["bf16"](*shapes))}


def _forced(launch: Any) -> Iterator[Any]:
    """The results of each variant that is valid for the launch."""
    table, dispatcher, *_ = entry.binding_of(launch.kernel)
    call = dispatcher.read(0, launch.kernel, launch.args)
    for choice in [*dispatcher.valid(call, driver.device(0).arch)]:
        with mock.patch.object(dispatcher, "choose", return_value=choice):
            table.clear()
            print(f"forcing {choice[1].layout} on {launch.name}", file=sys.stderr)
            yield launch.results(tilebuild.launch)
    table.clear()


def _child(name: str, lock: str) -> dict[str, Any]:
    importlib.import_module("tilegym_pack")
    lift_compiler_timeouts()
    events = list[Any]()
    dispatch.listener = events.append
    call: dict[str, Any] = {"ours": 0, "jit": 0, "errors": [], "slow": False}
    case = _cases()[name]
    replay.poison_free_memory()
    for launch in replay.caught(case()):
        expected = launch.results(hooks.jit().launch)
        call["errors"] += [replay.difference(ours, expected) for ours in _forced(launch)]
        with open(lock, "w") as file:  # one process is timed at a time
            fcntl.flock(file, fcntl.LOCK_EX)
            ours, jit = launch.times(tilebuild.launch, hooks.jit().launch)
        call["ours"], call["jit"] = call["ours"] + ours, call["jit"] + jit
        call["slow"] |= bool(events[-1].slow)
    return call


if __name__ == "__main__" and sys.argv[1:]:
    print(json.dumps(_child(*sys.argv[1:])))
elif __name__ == "__main__":
    _cases()[DECODE]()()
