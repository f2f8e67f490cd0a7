"""Python runs this at start-up in each process of a watched command, which has it on PYTHONPATH."""

import importlib.machinery
import importlib.util
import os
import sys


def _start() -> None:
    here = os.path.dirname(os.path.abspath(__file__))
    others = [entry for entry in sys.path if os.path.abspath(entry) != here]
    hidden = importlib.machinery.PathFinder.find_spec("sitecustomize", others)
    if hidden and hidden.loader:
        hidden.loader.exec_module(importlib.util.module_from_spec(hidden))
    if sys.version_info < (3, 11):  # noqa: UP036 (some unrelated tool that the command runs)
        return
    if not os.environ.get("_TILEBUILD_WATCH"):
        return
    if importlib.util.find_spec("tilebuild") is None:  # the command has its own environment
        sys.path.append(os.path.dirname(os.path.dirname(os.path.dirname(here))))
    try:
        from tilebuild.watching import child
    except ImportError as error:
        sys.exit(f"tilebuild: {sys.executable} has another version of tilebuild ({error})")

    child.start()


_start()
