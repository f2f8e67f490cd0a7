"""Puts tilebuild's launch and search in place of cuda-tile's."""

from functools import cache

from tilebuild.cutile import jit
from tilebuild.errors import BundleError
from tilebuild.runtime import _native
from tilebuild.runtime.live import search


@cache  # once: a library may wrap ct.launch afterwards, and its wrapper must stay
def install() -> None:
    try:
        jit.replace_entry_points(_native.launch, search.exhaustive_search)
    except ImportError as error:
        raise BundleError(
            f"tilebuild.activate needs cuda-tile, though not its compiler ({error}). "
            "Install it with `pip install cuda-tile`."
        ) from None
