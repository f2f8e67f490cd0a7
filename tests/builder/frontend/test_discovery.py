import pytest

from projects import FILL, FILL_TABLE
from tilebuild.builder.frontend.scan import kernel_modules

BODY = "def k(): pass\n"
MAKERS = {
    "plain": "import cuda.tile as ct\n@ct.kernel\n" + BODY,
    "dotted": "import cuda.tile\n@cuda.tile.kernel(occupancy=2)\n" + BODY,
    "from_cuda": "from cuda import tile as t\n@t.kernel\n" + BODY,
    "renamed": "from cuda.tile import kernel as gpu\n@gpu\n" + BODY,
    "starred": "from cuda.tile import *\n@kernel\n" + BODY,
    "called": f"import cuda.tile as ct\n{BODY}k = ct.kernel(k)",
    "guarded": "try:\n import cuda.tile as ct\nexcept ImportError:\n ct = None\n@ct.kernel\n"
    + BODY,
    "assigned": "import cuda.tile as ct\nfast = ct.kernel(occupancy=2)\n@fast\n" + BODY,
    "reexported": "from .compat import ct\n@ct.kernel\n" + BODY,
    "restarred": "from PKG.compat import *\n@ct.kernel\n" + BODY,
    "sub.relative": "from .. import compat\n@compat.ct.kernel\n" + BODY,
    "decorators": "from .compat import ct\ndef mine(f): return ct.kernel(f)\n",
    "decorated": "from .decorators import mine\n@mine\n" + BODY,
}
OTHERS = {
    "compat": "import cuda.tile as ct",
    "host": "import torch, cuda.tile as ct\ndef f(): ct.launch(0, (1,), kernel, ())",
    "lookalike": "from numba import kernel\n@kernel\n" + BODY,
    "python2": "print 'hello'",
    "loop": "x = x.y\nx()",
    "__main__": MAKERS["plain"],
}


def test_kernels_are_found_under_any_alias_and_nothing_else_is_imported(project, capfd):
    for name, text in {**MAKERS, **OTHERS}.items():
        project.write(f"PKG/{name.replace('.', '/')}.py", text)
    assert kernel_modules(project.directory, project.name) == sorted(
        f"{project.name}.{m}" for m in MAKERS
    )
    assert len(project.configure().build().kernels) == 1
    [note] = [line for line in capfd.readouterr().err.splitlines() if "skipped" in line]
    assert note.count(":k") == len(MAKERS) - 1


def test_a_kernel_inside_a_wrapper_and_a_module_hidden_by_an_attribute(project):
    hide = FILL.replace("@ct.kernel", "@(lambda kernel: lambda: kernel)\n@ct.kernel")
    project.write("PKG/__init__.py", "from . import kernels\nkernels = None\nprint('noise')")
    assert list(project.configure(kernels=hide).build().kernels) == [f"{project.name}.kernels:fill"]


def test_a_short_name_for_two_kernels_is_an_error(project, capfd):
    project.write(
        "PKG/imported.py", "from .kernels import ct, fill\nother = ct.kernel(fill._pyfunc)"
    )
    project.configure().build()
    project.write("PKG/twin.py", FILL)
    message = project.failure(capfd)
    assert '[kernel."PKG.kernels:fill"] or [kernel."PKG.twin:fill"]' in message


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("import absent", "No module named 'absent' (PKG/kernels.py:1)\nAdd the package that"),
        ("raise RuntimeError('no GPU')", "RuntimeError: no GPU (PKG/kernels.py:1)"),
        ("raise SystemExit(3)", "SystemExit: 3"),
        ("def (", "SyntaxError"),
    ],
)
def test_a_failed_import(project, capfd, line, message):
    output = project.configure(kernels=line + FILL).failure(capfd)
    assert "cannot import PKG.kernels: " in output
    assert message in output and "build-system.requires" in output


def test_cuda_tile_without_a_dependency(project):
    project.configure().write("typing_extensions.py", "raise ImportError('not installed')")
    output = project.cli("build", status=1)
    assert "cannot import cuda-tile (not installed)" in output and "Traceback" not in output


def test_an_import_that_kills_its_process(project, capfd):
    output = project.configure(kernels="import os; os._exit(7)" + FILL).failure(capfd)
    assert "imports PKG.kernels died with status 7" in output


TUTORIAL = """
import cupy as cp
import cuda.tile as ct

@ct.kernel
def fill(out: cp.ndarray, TILE: ct.Constant[int]):
    ct.store(out, (0,), ct.zeros((TILE,), out.dtype))

def main(stream: cp.cuda.Stream | None = None):
    ct.launch(stream, (1,), fill, (cp.zeros(16), 16))
"""


@pytest.fixture
def without_cupy(project):
    project.write("PKG/__init__.py", """
        import sys
        class Hide:
            def find_spec(self, name, *_):
                if name == "cupy":
                    raise ModuleNotFoundError("No module named 'cupy'", name=name)
        sys.meta_path.insert(0, Hide())
    """)  # fmt: skip
    return project


def test_a_tutorial_module_builds_with_cupy_or_without(without_cupy, capfd):
    first = without_cupy.configure(FILL_TABLE, TUTORIAL).build()
    assert "cupy is not installed" in capfd.readouterr().err
    without_cupy.write("PKG/__init__.py", "")
    without_cupy.write(
        "cupy.py", "import types\nclass ndarray: ...\ncuda = types.SimpleNamespace(Stream=int)"
    )
    assert without_cupy.build().by_fingerprint == first.by_fingerprint


@pytest.mark.parametrize(
    "kernels", [TUTORIAL.replace("out.dtype", "cp.float32"), TUTORIAL + "TABLE = cp.zeros(3)"]
)
def test_a_module_that_really_uses_cupy_needs_it(without_cupy, capfd, kernels):
    assert "build-system.requires" in without_cupy.configure(FILL_TABLE, kernels).failure(capfd)
