"""The kernels of a library that a pack leaves out. It reads their source, and imports nothing."""

import sys
from collections.abc import Iterable, Sequence
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from tilebuild.builder.frontend.scan import scan
from tilebuild.bundle.exclusion import Exclusion
from tilebuild.bundle.identity import KernelId, is_test_module
from tilebuild.errors import counted


class LeftOut(NamedTuple):
    kernels: list[KernelId]
    unread: list[str]  # the libraries whose source was not found

    def text(self) -> str:
        """Empty if there is nothing to say."""
        lines = [f"the source of {x} is not here, so it may have more kernels" for x in self.unread]
        if self.kernels:
            count = counted(len(self.kernels), "kernel has", "kernels have")
            lines += [
                f"left out: {count} no row. Record a command that launches them, or name them "
                "under `exclude` in tile.toml.",
                *(f"  {name}" for name in self.kernels),
            ]
        return "\n".join(lines)


def left_out(
    listed: Sequence[str],
    excluded: Sequence[Exclusion],
    root: Path,
    packages: Iterable[str] = (),
    functions: Iterable[str] = (),
) -> LeftOut:
    """`listed` has the names that have rows, full or short, and `functions` any of their functions.
    The libraries are those of the full names, and `packages`. They may lie in `root`."""
    names = [KernelId(name).definition for name in listed if ":" in name]
    have, found = {*listed, *names, *functions}, LeftOut([], [])
    for top in sorted({name.partition(".")[0] for name in (*packages, *(n.module for n in names))}):
        if not (places := _places_of(top, root)):
            found.unread.append(top)
        for function, holders in (pair for at in places for pair in scan(at, top).kernels.items()):
            own = [*holders, function]
            is_listed = any({name, name.name} & have for name in own)
            is_excluded = any(x.names(name) for x in excluded for name in own)
            if not (is_listed or is_excluded or is_test_module(function.module)):
                found.kernels.append(own[0])
    return found._replace(kernels=sorted({*found.kernels}))


def _places_of(top: str, root: Path) -> list[Path]:
    path = [str(root.absolute()), str(root.absolute() / "src"), *sys.path]
    spec = PathFinder.find_spec(top, path) or find_spec(top)
    places = (spec.submodule_search_locations or [spec.origin or ""]) if spec else []
    return [Path(place) for place in places if place and Path(place).exists()]
