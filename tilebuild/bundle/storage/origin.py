"""Whether the files that a bundle was built from are still what they were."""

import hashlib
import json
import os
from collections.abc import Callable, Iterable
from contextlib import suppress

from tilebuild.bundle.reader import Bundle

# A build in place writes the digests of tile.toml and its includes to this file in the package. No
# backend packs __pycache__, so a wheel has the same bundle and is never checked at run time.
STAMP = "__pycache__/tilebuild.json"


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def why_stale_in_place(bundle: Bundle) -> str | None:
    """For a launch, which checks only a bundle that was built in place."""
    package = os.path.dirname(bundle.location)
    # The stamp is gone if __pycache__ was cleaned. A tile.toml beside the top-level package, or
    # beside src/, also shows that this is a checkout.
    top = os.path.join(package, *[os.pardir] * (bundle.package.count(".") + 1))
    signs = os.path.join(package, STAMP), f"{top}/tile.toml", f"{top}/{os.pardir}/tile.toml"
    return why_stale(bundle) if any(map(os.path.exists, signs)) else None


def why_rebuild(bundle: Bundle) -> str | None:
    """For a bundle that still opens, though the release that built it had a fault."""
    variants = [v for arch in bundle.archs for _, v in bundle.distinct_variants(arch)]
    lifted = (v for v in variants if any(getattr(param, "lifted", None) for param in v.params))
    if any(variant.lifting is None for variant in lifted):
        fault = "0.2 lifted its constants, which can give wrong results in silence"
    elif bundle.unsound:
        fault = "0.3 gave it variants that compute a constant wrongly, and those are not launched"
    else:
        return None
    return f"rebuild {bundle.package}, since tilebuild {fault}"


def why_outdated(wheel: "os.PathLike[str]", settings: Iterable["os.PathLike[str]"]) -> str | None:
    """A wheel holds no digest of tile.toml and its includes, so this goes by the files' times."""
    edited = max(settings, key=os.path.getmtime)
    if os.path.getmtime(edited) <= os.path.getmtime(wheel):
        return None
    return f"{wheel} is older than {edited}; build it again to test that change"


def why_stale(bundle: Bundle, read: Callable[[str], bytes] | None = None) -> str | None:
    """`read` gives a wheel's file by its path from the package."""
    package = os.path.dirname(bundle.location)

    def read_file(name: str) -> bytes:
        with open(os.path.join(package, name), "rb") as file:
            return file.read()

    settings: dict[str, str] = {}
    with suppress(OSError, ValueError):
        settings = json.loads((read or read_file)(STAMP))
    recorded, now = bundle.manifest.sources | settings, {}
    for name in recorded:
        with suppress(OSError):
            now[name] = digest((read or read_file)(name))
    # A wheel may leave source out. Beside its tile.toml, a missing file was moved or removed.
    is_checkout = bool(now.keys() & settings.keys())
    changed = [n for n in (recorded if is_checkout else now) if now.get(n) != recorded[n]]
    if not changed:
        return None
    root = os.path.dirname(os.path.abspath(os.path.join(package, next(iter(settings), ""))))
    cure = f"Run `tilebuild build {root}`." if is_checkout else "Build it again."
    names = ", ".join(map(os.path.basename, changed))
    return f"the kernels of {bundle.package} are stale: {names} changed after their build. {cure}"
