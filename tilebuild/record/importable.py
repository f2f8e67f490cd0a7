"""Whether a build, which has only a module's name, will find the module that a command used."""

import os
import shlex
import sys
import tempfile
from contextlib import suppress
from functools import cache
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path

from tilebuild.record.events import Requires
from tilebuild.runtime.live.aliases import usual_names

_PATH_AT_START = [os.path.abspath(entry) for entry in sys.path]


@cache
def known_as(module: str) -> str:
    """The name by which a build imports it. That is another one if it was loaded from a path, and
    an installed module, or one in the working directory, has the very same text."""
    (top, *rest), file = module.split("."), source_file(module)
    for name in usual_names(top) if file else ():
        spec = PathFinder.find_spec(name, [os.getcwd(), *sys.path]) or find_spec(name)
        with suppress(OSError):
            if file and spec and spec.origin and (own := source_file(top)):
                same = Path(spec.origin).parent / os.path.relpath(file, os.path.dirname(own))
                if (same if rest else Path(spec.origin)).read_bytes() == Path(file).read_bytes():
                    return ".".join([name, *rest])
    return module


@cache
def why_not_importable(module: str) -> str | None:
    """Runs in the recorded process."""
    top, file = module.partition(".")[0], source_file(module)
    if module == "__main__":
        return "it is defined in a script; move it to a module"
    if known_as(module) != module:
        return None
    specs = (
        finder.find_spec(top, None) for finder in sys.meta_path if hasattr(finder, "find_spec")
    )
    spec = next(filter(None, specs), None)
    if spec is None and (names := usual_names(top)) and (own := source_file(top)):
        folder = Path(own).parent if Path(own).stem == "__init__" else Path(own)
        copy = names[0] + ".py" * folder.is_file()
        return (
            f"{top} was loaded from a path, and a build imports a module by its name. Copy it to "
            f"the project: cp -rL {shlex.quote(str(folder))} {copy}"
        )
    if spec is None or module not in sys.modules and module != _main_name():
        return f"{module} was not imported by its name; make it a module of an installed package"
    locations = [*filter(None, [spec.origin]), *(spec.submodule_search_locations or ())]
    if (
        file
        and spec.origin != "frozen"
        and not any(_within(file, location) for location in locations)
    ):
        return f"{file} was loaded as {module}, and that name leads to another file"
    lasting = os.getcwd(), os.path.dirname(sys.argv[0]), *_PATH_AT_START
    is_temporary = file and _within(file, tempfile.gettempdir())
    if file and is_temporary and not any(_within(file, location) for location in lasting):
        return f"it was loaded from the temporary file {file}; put it in an installed package"
    return None


def requirements(module: str) -> list[Requires]:
    """The installed distribution of the module, pinned, and the frameworks that it imports."""
    return _requirements(module.partition(".")[0])


@cache
def _requirements(top: str) -> list[Requires]:
    from importlib.metadata import packages_distributions, version

    own = [m for name, m in [*sys.modules.items()] if name.partition(".")[0] == top]
    held = {id(value) for module in own for value in [*getattr(module, "__dict__", {}).values()]}
    frameworks = [name for name in ("torch", "jax") if id(sys.modules.get(name, held)) in held]
    names = dict.fromkeys(packages_distributions().get(top, ()))
    return [Requires(name, version(name), top) for name in names] + [
        Requires(n, None) for n in frameworks
    ]


def source_file(module: str) -> str | None:
    file = getattr(sys.modules.get(module), "__file__", None)
    return file if isinstance(file, str) else None


def _main_name() -> str | None:
    """The name of the module that `python -m` runs."""
    return getattr(getattr(sys.modules["__main__"], "__spec__", None), "name", None)


def _within(file: str, location: str) -> bool:
    return Path(file).resolve().is_relative_to(Path(location).resolve())
