"""The files of a new pack: a project that ships the kernels of a library that it does not edit."""

from collections.abc import Sequence

from tilebuild.bundle.storage.codec import FIRST_READERS, FORMAT
from tilebuild.spec.parser.tables import RECORDED_BY
from tilebuild.spec.toml import toml_value


def new_pack(package: str, archs: Sequence[str]) -> dict[str, str]:
    """By path."""
    return {
        "pyproject.toml": f"""\
# `tilebuild record` names the library and its version, to be added to both lists.
[build-system]
requires = ["setuptools", "tilebuild[build]"]
build-backend = "setuptools.build_meta"

[project]
name = "{package.replace("_", "-").strip("-")}"
version = "0.1.0"
dependencies = ["tilebuild>={FIRST_READERS[FORMAT]}", "cuda-tile"]

[tool.setuptools]
packages = ["{package}"]
""",
        "tile.toml": f"""\
package = "{package}"
archs = {toml_value(archs)}  # of these, those that are recorded get built
include = ["tile.recorded.toml"]
generalize = true  # also serve sizes that were never recorded
optimize = true  # mend variants that the compiler reports to be slow
activate = true  # a program uses the installed wheel with no edit
""",
        "tile.recorded.toml": f"{RECORDED_BY}\n",
        f"{package}/__init__.py": """\
\"\"\"Prebuilt kernels. In a checkout, import this before the library.\"\"\"

import tilebuild

tilebuild.activate(__name__)
""",
    }
