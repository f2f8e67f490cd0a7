"""The rules that keep the parts apart."""

import ast
import graphlib
import sys
from pathlib import Path

import pytest

import tilebuild
from projects import REPOSITORY


def ours(*names):
    return {f"tilebuild.{name}" for name in ("errors", "version", "bundle", *names)}


MAY_IMPORT = {
    "tilebuild/bundle": ours("files"),
    "tilebuild/spec": {*ours("files", "spec"), "tomli"},
    "tilebuild/cutile": {*ours("cutile"), "cuda.tile"},
    "tilebuild/needs": ours("spec", "cutile", "needs"),
    "tilebuild/runtime": {
        *ours("imports", "spec", "cutile", "needs", "runtime"),
        "cuda.bindings",
        "cuda.tile",
    },
    "tilebuild/builder": {
        *ours("files", "spec", "cutile", "needs", "builder", "pretend"),
        "cuda.tile",
        "distributed",
    },
    "tilebuild/watching": ours("spec", "pretend", "builder.frontend", "sweeping", "watching"),
    "tilebuild/record": {
        *ours("files", "imports", "spec", "cutile", "needs", "runtime", "pretend", "sweeping"),
        *ours("builder.config", "builder.frontend", "watching", "record"),
    },
    "tilebuild/gate": ours("imports", "spec", "cutile", "runtime", "sweeping", "watching", "gate"),
    "tilebuild/comparing": {
        *ours("spec", "cutile", "runtime", "sweeping", "watching", "gate", "comparing"),
        "numpy",
    },
    "tilebuild/widening": {
        *ours("imports", "spec", "cutile", "needs", "runtime", "pretend", "sweeping"),
        *ours("watching", "record", "widening"),
    },
    "tilebuild/tuning": {
        *ours("spec", "cutile", "runtime", "builder", "pretend", "sweeping", "watching", "record"),
        *ours("files", "imports", "comparing", "tuning"),
        "numpy",
    },
    "tilebuild/export": ours("spec", "export"),
    "tilebuild/sweeping": ours("sweeping"),
    "tilebuild/pretend": {
        *ours("imports", "spec", "cutile", "runtime", "pretend"),
        *("cuda.bindings", "cuda.tile", "cuda.core", "numpy", "torch", "triton"),
    },
    "plugin": {*ours("builder", "console", "files"), "setuptools", "PyInstaller"},
}


def files_in(folder):
    files = sorted((REPOSITORY / folder).rglob("*.py"))
    assert files
    return {file.relative_to(REPOSITORY): file.read_text() for file in files}


def imports_of(source):
    """Those inside functions too."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.ImportFrom) and not node.level:
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


@pytest.mark.parametrize("folder", MAY_IMPORT)
def test_imports(folder):
    allowed = tuple(f"{name}." for name in MAY_IMPORT[folder] | sys.stdlib_module_names)
    found = [(path, name) for path, text in files_in(folder).items() for name in imports_of(text)]
    assert [pair for pair in found if not f"{pair[1]}.".startswith(allowed)] == []


def test_no_import_cycle():
    sources = {".".join(p.with_suffix("").parts): t for p, t in files_in("tilebuild").items()}
    graph = {
        module: {m for name in imports_of(text) for m in (name, name.rpartition(".")[0])}
        & sources.keys()
        for module, text in sources.items()
    }
    assert "tilebuild.runtime.explain.misses" in graph["tilebuild.runtime.dispatch"]
    graphlib.TopologicalSorter(graph).prepare()


def test_the_builder_prints_nothing():
    for path, text in files_in("tilebuild/builder").items():
        assert "print" not in [getattr(node, "id", "") for node in ast.walk(ast.parse(text))], path


def private_names(source):
    for node in ast.walk(ast.parse(source)):
        name = getattr(node, "attr", None) or getattr(node, "value", None)
        if isinstance(name, str) and name.isidentifier() and name[0] == "_" != name[-1]:
            yield name


@pytest.fixture(scope="module")
def touches():
    """Finds where source reads cuda-tile's private names, patches it, or forces an attribute."""
    import cuda.tile

    theirs = cuda.tile.__path__[0] + "/"
    private = {n for text in files_in_tree(theirs) for n in private_names(text)}
    private -= {"_asdict", "_fields", "_replace"}  # a named tuple's

    def touches(source):
        found = [n for n in imports_of(source) if n.startswith("cuda.tile") and "._" in n]
        for node in ast.walk(ast.parse(source)):
            text = ast.unparse(node) if isinstance(node, ast.Attribute | ast.Call) else ""
            is_theirs = text.removeprefix("setattr(").startswith(("ct.", "ct,", "cuda.tile"))
            is_set = isinstance(getattr(node, "ctx", None), ast.Store) or "setattr(" in text
            name = getattr(node, "attr", None)
            if getattr(getattr(node, "func", None), "id", "") in ("getattr", "hasattr"):
                name = getattr(node.args[1], "value", None)
            is_private = name in private and not text.startswith(("self.", "torch."))
            if is_private or text == "object.__setattr__" or (is_theirs and is_set):
                found.append(text)
        return found

    return touches


def files_in_tree(folder):
    return [file.read_text() for file in Path(folder).rglob("*.py")]


def test_cuda_tiles_internals_are_touched_in_one_place(touches):
    files = {**files_in("tilebuild"), **files_in("plugin")}
    found = {path: touches(text) for path, text in files.items() if "cutile" not in path.parts}
    found[Path("tilebuild/comparing/copies.py")].remove("object.__setattr__")  # the program's class
    assert {path: texts for path, texts in found.items() if texts} == {}


@pytest.mark.parametrize(
    "line",
    [
        "kernel._pyfunc",
        "keeper._dataflow_results",
        "getattr(f, '_cutile_function_wrapper', None)",
        "from cuda.tile._ir import ops",
        "ct.kernel.__init__ = mine",
        "setattr(ct, 'launch', mine)",
        "object.__setattr__(signature, 'parameters', ())",
    ],
)
def test_a_new_touch_would_be_caught(touches, line):
    assert touches(line)


def test_the_public_names():
    errors = ["BundleError", "CompileError", "ConfigError", "DriverError", "NoVariantError"]
    rest = ["Config", "Error", "Kernel", "Kernels", "activate", "launch", "load"]
    rest += ["Variant", "available", "preload", "report", "stats", "sweep", "which"]
    assert tilebuild.__all__ == sorted(errors + rest)
    assert all(issubclass(getattr(tilebuild, name), tilebuild.Error) for name in errors)
