"""The rules that keep the two halves apart."""

import ast
import sys

import pytest

import tilebuild
from projects import REPOSITORY

SHARED = {"tilebuild.bundle", "tilebuild.errors", "tilebuild.version"}
MAY_IMPORT = {
    "tilebuild/bundle": {*SHARED, "cuda.tile"},
    "tilebuild/runtime": {*SHARED, "tilebuild.runtime", "cuda.bindings", "cuda.tile"},
    "tilebuild/builder": {
        *SHARED,
        "tilebuild.builder",
        "cuda.tile",
        "distributed",
        "tomli",
        "tqdm",
    },
    "plugin": {*SHARED, "tilebuild.builder", "setuptools"},
}
PRIVATE = {"_pyfunc", "_annotated_function", "_compiler_options", "_compile", "_cext", "_by_target"}


def nodes(folder):
    files = list((REPOSITORY / folder).rglob("*.py"))
    assert files
    return [(file, node) for file in files for node in ast.walk(ast.parse(file.read_text()))]


def imported(node):
    if isinstance(node, ast.ImportFrom) and not node.level:
        return [f"{node.module}.{alias.name}" for alias in node.names]
    return [alias.name for alias in node.names] if isinstance(node, ast.Import) else []


@pytest.mark.parametrize("folder", MAY_IMPORT)
def test_imports(folder):
    allowed = tuple(f"{name}." for name in MAY_IMPORT[folder] | sys.stdlib_module_names)
    found = [(file.name, name) for file, node in nodes(folder) for name in imported(node)]
    assert [pair for pair in found if not f"{pair[1]}.".startswith(allowed)] == []


def test_one_module_touches_cuda_tiles_private_parts():
    touching = {
        file.name
        for file, node in nodes("tilebuild") + nodes("plugin")
        if getattr(node, "attr", None) in PRIVATE
        or any(name.startswith("cuda.tile") and "._" in name for name in imported(node))
    }
    assert touching == {"cutile.py"}


def test_the_public_names():
    errors = ["BundleError", "CompileError", "ConfigError", "DriverError", "NoVariantError"]
    rest = ["Config", "Error", "Kernel", "Kernels", "activate", "launch", "load"]
    assert tilebuild.__all__ == sorted(errors + rest)
    assert all(issubclass(getattr(tilebuild, name), tilebuild.Error) for name in errors)
