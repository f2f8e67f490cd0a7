"""Puts tilebuild's launch and search in place of cuda-tile's."""

from functools import cache

from tilebuild.errors import BundleError
from tilebuild.runtime import _native, search


@cache  # once: a library may wrap ct.launch afterwards, and its wrapper must stay
def install() -> None:
    try:
        import cuda.tile
        import cuda.tile.tune
    except ImportError as error:
        raise BundleError(
            f"tilebuild.activate needs cuda-tile, though not its compiler ({error}). "
            "Install it with `pip install cuda-tile`."
        ) from None
    cuda.tile.launch = _native.launch
    cuda.tile.tune.exhaustive_search = search.exhaustive_search
