"""Builds the packages that the benchmarks launch from."""

import importlib.util
import json
import os
import shutil
import subprocess
import sys
import venv
from collections.abc import Callable
from pathlib import Path
from site import getsitepackages
from typing import Any

from tilebuild.builder.config.new_pack import new_pack

REPOSITORY = Path(__file__).parent.parent
SUBJECTS = REPOSITORY / "benchmarks/subjects"
SAMPLE_KERNELS = REPOSITORY / "sample_pkg/src/sample_pkg/kernels.py"

LAUNCH_TABLES = """
[kernel.three]
args = { a = "float32[:]", b = "float32[:]", out = "float32[:]" }
[kernel.twelve]
args = { a = "T[:]", b = "T[:]", c = "T[:]", d = "T[:]", e = "T[:]", f = "T[:]" }
types = { T = "float32" }
constants = { P = 64, Q = 128, R = true }
"""


def numbered_table(count: int) -> str:
    return f"""
[kernel.numbered]
args = {{ a = "float32[:]", b = "float32[:]", out = "float32[:]" }}
constants = {{ N = {list(range(2, count + 2))} }}
layouts = "packed"
"""


def write(
    scratch: Path, name: str, tables: str, kernels: Path | None = None, arch: str = "sm_90"
) -> Path:
    """A project whose package, `name`, can be imported."""
    root = scratch / f"{name}-project"
    (root / name).mkdir(parents=True, exist_ok=True)
    (root / name / "__init__.py").touch()
    shutil.copy(kernels or SUBJECTS / "small.py", root / name / "kernels.py")
    (root / "tile.toml").write_text(f'package = "{name}"\narchs = "{arch}"\n{tables}')
    (root / "pyproject.toml").write_text(new_pack(name, [])["pyproject.toml"])
    sys.path.insert(0, str(root))
    return root


def module(name: str, *args: object) -> list[str]:
    return [sys.executable, "-m", name, *map(str, args)]


def environment(*folders: Path, compiler: bool = True, **variables: object) -> dict[str, str]:
    """For a child that imports from `folders`. With no compiler, a miss raises."""
    inherited = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    variables["PYTHONPATH"] = os.pathsep.join(map(str, (*folders, REPOSITORY, *inherited)))
    if not compiler:
        path = (f for f in os.get_exec_path() if not shutil.which("tileiras", path=f))
        variables |= {"PATH": os.pathsep.join(path), "TILEBUILD_STRICT": 1}
    variables["PYTHONDONTWRITEBYTECODE"] = ""  # an installed package has its .pyc files
    return {**os.environ, **{name: str(value) for name, value in variables.items()}}


def output(
    arguments: list[str], env: dict[str, str], cwd: Path | None = None, may_fail: bool = False
) -> str:
    """What it printed. With `may_fail`, a report counts even if the status says that it is bad."""
    result = subprocess.run(arguments, cwd=cwd, env=env, capture_output=True, text=True)
    if result.returncode and not (may_fail and result.stdout):
        raise SystemExit(result.stderr)
    return result.stdout


def command(root: Path, *args: str, may_fail: bool = False) -> str:
    return output(module("tilebuild", *args), environment(), root, may_fail)


def build(root: Path, *options: str) -> Path:
    command(root, "build", *options)
    return root


def build_for_gpu(root: Path) -> Path:
    from tilebuild.runtime import driver

    return build(root, "--archs", driver.device(0).arch)


def sample(scratch: Path) -> Path:
    """The directory that holds sample_pkg: the installed one, or one built now."""
    spec = importlib.util.find_spec("sample_pkg")
    if spec and spec.origin:
        return Path(spec.origin).parent.parent
    root = build_for_gpu(shutil.copytree(REPOSITORY / "sample_pkg", scratch / "sample"))
    sys.path.insert(0, str(root / "src"))
    return root / "src"


def megabytes(root: Path) -> float:
    return sum(file.stat().st_size for file in root.glob("*/_tilebuild/*")) / 1e6


def once(root: Path, stage: Callable[[Path], Any]) -> Any:
    """What a stage returned. It is kept, so that stages can run on different machines."""
    if not (file := root / f"{stage.__name__.strip('_')}.json").exists():
        file.write_text(json.dumps(stage(root)))
    return json.loads(file.read_text())


def export(root: Path, *arguments: str | Path) -> None:
    """Exports its bundle as c/demo.c, and runs the C compiler with these arguments."""
    command(root, "export", "--prefix=demo", "--output=c")
    subprocess.run(
        ["cc", "-O2", "-Ic", *arguments, "-ldl", "-lm", "-pthread"], cwd=root, check=True
    )


def installed(scratch: Path, *wheels: Path) -> Path:
    """The Python of a new environment, with this one's packages and these wheels or projects."""
    venv.create(place := scratch / "environment", clear=True)
    [site] = place.glob("lib/*/site-packages")
    (site / "0.pth").write_text(f"import site; [*map(site.addsitedir, {getsitepackages()!r})]")
    install = "install", "--no-deps", "--no-build-isolation", "--no-index", *wheels
    output([str(place / "bin/python"), *module("pip", *install)[1:]], environment())
    return place / "bin/python"
