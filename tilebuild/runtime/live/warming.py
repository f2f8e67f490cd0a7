"""Reads ahead of time the source by which a bundle's live kernels will be recognised."""

import linecache
import sys
from contextlib import suppress

from tilebuild.bundle.reader import Bundle
from tilebuild.cutile import kernels as cutile
from tilebuild.cutile import versions
from tilebuild.cutile.recognizing import fingerprint
from tilebuild.errors import BundleError
from tilebuild.runtime.dispatch import warn_once
from tilebuild.runtime.live import drift, identity, judge, matching, naming  # noqa: F401


def warm(bundle: Bundle, arch: str) -> None:
    """For the kernels whose modules have been imported."""
    if versions.why_unreadable():
        return
    if matching.may_move():
        with suppress(ImportError, AttributeError):  # as at a slow launch
            from tilebuild.runtime.live import moving  # noqa: F401
    for name, listing in bundle.kernels.items():
        space = getattr(sys.modules.get(name.module), "__dict__", {})
        linecache.getlines(space.get("__file__") or "", space)
        found = space.get(name.name)
        if kernel := cutile.kernel_in(found):
            identity.identity_of(kernel)
        elif found:  # a factory, which reads the helpers of its kernels
            fingerprint.of_class(found)
        if found and listing.function and not listing.plain:
            with suppress(ImportError):  # then the judge cannot ask this cuda-tile either
                from tilebuild.cutile.lifting import entry  # noqa: F401
    if why := drift.why_drifted(bundle, arch):
        if matching.no_jit():
            raise BundleError(why)
        warn_once(bundle.package, "drift", why)
