"""Finds a package's directory in a project."""

import tomllib
from contextlib import suppress
from pathlib import Path

from tilebuild.errors import ConfigError

# Besides src/, the folders in which projects keep their Python packages.
HOLDERS = ("python", "lib", "src/python")


def package_directory(root: Path, package: str) -> Path:
    """Where a project keeps `package`: as pyproject.toml says, or in a usual layout."""
    parts = package.split(".")
    folders = [root.joinpath(top, *parts) for top in ("src", ".", *HOLDERS)]
    with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
        options = tomllib.loads((root / "pyproject.toml").read_text())["tool"]["setuptools"]
        for name, given in options.get("package-dir", {}).items():
            if not name or f"{package}.".startswith(f"{name}."):
                folders.append(root.joinpath(given, *parts[len(name and name.split(".")) :]))
        folders += [root.joinpath(top, *parts) for top in options["packages"]["find"]["where"]]
    found = [folder for folder in folders if folder.is_dir()]
    if not found:
        raise ConfigError(
            f"{root / 'tile.toml'}: package: there is no directory {folders[1]} or {folders[0]}; "
            "`package` must name the Python package that gets the bundle"
        )
    return max(found, key=lambda folder: (folder / "__init__.py").exists())
