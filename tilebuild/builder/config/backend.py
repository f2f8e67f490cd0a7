"""What a project's pyproject.toml needs, which depends on its build backend."""

import tomllib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from tilebuild.bundle.storage.codec import FIRST_READERS
from tilebuild.spec.toml import toml_value

_UV = """
If you use uv, these make `uv sync` build again after an edit:

[tool.uv]
cache-keys = [{ file = "pyproject.toml" }, { file = "tile*.toml" }, { file = "PACKAGE/**/*.py" }]
"""


def advice(root: Path, directory: Path, requires: Sequence[str]) -> str:
    """`directory` is the package's."""
    document: dict[str, Any] = {}
    with suppress(OSError, ValueError):
        document = tomllib.loads((root / "pyproject.toml").read_text())
    backend = document.get("build-system", {}).get("build-backend", "setuptools")
    needed = f'"tilebuild>={FIRST_READERS[1]}"'
    if "project" in document:
        dependencies = f"[project]\ndependencies = [{needed}]"
    elif not backend.startswith("setuptools") or any(root.glob("setup.[pc]*")):
        dependencies = f"# Add {needed} to the dependencies where they are listed now."
    else:
        name = directory.name.replace("_", "-").strip("-")
        dependencies = f'[project]\nname = "{name}"\nversion = "0.1.0"\ndependencies = [{needed}]'
    if not backend.startswith("setuptools"):
        return f"""\
pyproject.toml needs this dependency:

{dependencies}

Its backend, {backend}, makes a wheel with no kernels. Add them to the wheel, where
{", ".join(["tilebuild[build]", *requires])} can be imported:

python -m pip wheel --no-deps -w dist .
tilebuild embed dist/*.whl"""
    return f"""\
pyproject.toml needs these lines:

[build-system]
requires = {toml_value(["setuptools", "tilebuild[build]", *requires])}
build-backend = "setuptools.build_meta"

{dependencies}
{_UV.replace("PACKAGE", directory.relative_to(root).as_posix())}
Then `tilebuild build` builds in place, and this builds a wheel:

python -m pip wheel --no-deps --no-build-isolation -w dist ."""
