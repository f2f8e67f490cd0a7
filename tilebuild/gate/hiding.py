"""Hides the compiler from a command, since the machines that the wheel is for do not have it."""

import errno
import os
import re
import shlex
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

_PROGRAM = "tileiras"
_PACKAGES = re.compile(r"nvidia.(cuda.tileiras|cuda.nvcc|nvvm)\b", re.IGNORECASE)
_REAL_PATH = "_TILEBUILD_PATH"


class _State(threading.local):
    is_shown = False


_state = _State()


def environment(scratch: str) -> dict[str, str]:
    """A PATH on which each folder that has the compiler gives way to one with all the rest."""
    folders = os.get_exec_path()
    for index, folder in enumerate(folders):
        if os.path.exists(os.path.join(folder, _PROGRAM)):
            (other := Path(scratch, f"bin{index}")).mkdir()
            for program in Path(folder).absolute().iterdir():
                if program.name != _PROGRAM:  # a link would hide a venv from its Python
                    (other / program.name).write_text(
                        f'#!/bin/sh\nexec {shlex.quote(str(program))} "$@"\n'
                    )
                    (other / program.name).chmod(0o755)
            folders[index] = str(other)
    return {"PATH": os.pathsep.join(folders), _REAL_PATH: os.environ.get("PATH", os.defpath)}


def install() -> None:
    """In the command's own process. The JIT still finds it, so the command survives a miss."""

    def is_hidden(path: Any) -> bool:
        name = os.fsdecode(path) if isinstance(path, str | bytes | os.PathLike) else ""
        return name.endswith(f"/{_PROGRAM}") and not _state.is_shown

    def stat(path: Any, *args: Any, **keywords: Any) -> Any:
        if is_hidden(path):
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), path)
        return real_stat(path, *args, **keywords)

    def distributions(*args: Any, **keywords: Any) -> Iterator[Any]:
        for found in real_distributions(*args, **keywords):
            folder = os.path.basename(str(getattr(found, "_path", "")))
            if _state.is_shown or not _PACKAGES.match(folder):
                yield found

    real_stat, real_access, real_distributions = os.stat, os.access, PathFinder.find_distributions
    os.stat = stat
    os.access = lambda path, *a, **k: not is_hidden(path) and real_access(path, *a, **k)
    for abilities in os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks:
        abilities.add(stat)
    PathFinder.find_distributions = staticmethod(distributions)  # type: ignore[method-assign]


@contextmanager
def showing() -> Iterator[None]:
    was_shown, path = _state.is_shown, os.environ.get("PATH", "")
    _state.is_shown, os.environ["PATH"] = True, os.environ.get(_REAL_PATH, path)
    try:
        yield
    finally:
        _state.is_shown, os.environ["PATH"] = was_shown, path
