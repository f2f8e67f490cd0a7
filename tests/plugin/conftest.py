import shutil
import sys
import sysconfig

import pytest

from projects import FILL, FILL_TABLE, REPOSITORY, TESTS, run

PYPROJECT = """
[build-system]
requires = ["setuptools", "tilebuild"]
build-backend = "setuptools.build_meta"
[project]
name = "PKG"
version = "1"
scripts = { program = "program:work" }
[tool.setuptools]
packages = ["PKG"]
"""
PROGRAM = """
import multiprocessing, sys, standin

def work():
    standin.attach()
    from cuda.tile import launch
    import library
    launch(standin.STREAM0, (1,), library.fill, (standin.Array(64), 16))
    print(sys.modules["tilebuild"].stats() if "tilebuild" in sys.modules else "alone", flush=True)

if __name__ == "__main__":
    (child := multiprocessing.get_context("spawn").Process(target=work)).start()
    child.join(), work()
"""
PIP, UV = (sys.executable, "-m", "pip"), (sys.executable, "-m", "uv", "pip")
INSTALLERS = {
    "pip": lambda python, root: (*PIP, "--python", python, "install", *root.glob("dist/*.whl")),
    "uv": lambda python, root: (*UV, "install", "--python", python, *root.glob("dist/*.whl")),
    "editable": lambda python, root: (
        *(*PIP, "--python", python, "install", "--no-build-isolation", "-e", root),
    ),
}


@pytest.fixture(scope="session")
def links(tmp_path_factory):
    """A directory with tilebuild's own wheel, built from its sdist."""
    root = tmp_path_factory.mktemp("tilebuild")
    skipped = shutil.ignore_patterns(".*", "build", "dist", "*.so", "*.egg-info", "__pycache__")
    source = shutil.copytree(REPOSITORY, root / "source", ignore=skipped)
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", root / "links", cwd=source)
    next((root / "links").glob("*.tar.gz")).unlink()
    return root / "links"


@pytest.fixture
def installed(project, tmp_path):
    """Gives a function that installs the pack in an environment which sees this one's packages."""
    project.write("pyproject.toml", PYPROJECT)
    table = FILL_TABLE.replace("fill", '"library:fill"')
    project.configure(table, None, '"sm_80", "sm_90"', 'layouts = "packed"\nactivate = true')
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "env")
    python, [site] = tmp_path / "env/bin/python", tmp_path.glob("env/lib/*/site-packages")
    (site / "0.pth").write_text(f"import site; site.addsitedir({sysconfig.get_path('purelib')!r})")
    (site / "library.py").write_text(FILL), (site / "program.py").write_text(PROGRAM)
    (site / "tests.pth").write_text(str(TESTS))

    def install(installer="pip"):
        if installer == "embed":  # as after a backend that has no plugin
            (config := project.root / "tile.toml").rename(aside := tmp_path / "aside")
            project.write("pyproject.toml", PYPROJECT.replace(', "tilebuild"', ""))
        run(python, "-Pm", "build", "-wnx", cwd=project.root)
        if installer == "embed":
            aside.rename(config)
            run(python, "-m", "tilebuild", "embed", *project.root.glob("dist/*"), cwd=project.root)
        if installer:
            run(*INSTALLERS.get(installer, INSTALLERS["pip"])(python, project.root))
        return lambda *args, **options: run(python, *args, cwd=tmp_path, **options), site

    return install
