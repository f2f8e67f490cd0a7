"""The errors that tilebuild raises."""

from collections.abc import Iterable


class Error(Exception):
    """The base of tilebuild's errors."""


class ConfigError(Error):
    """tile.toml, the build's environment or a kernel module is not usable."""


class CompileError(Error):
    """The compiler is missing, or it failed on a variant."""


class BundleError(Error):
    """A bundle is missing, damaged, or not meant for this machine or this tilebuild."""


class NoVariantError(Error):
    """Nothing that was built is valid for this call."""


class JitRefuses(NoVariantError):
    """Nor would the JIT run this call. Such an error is also of the class that the JIT raises."""


class DriverError(Error):
    """The CUDA driver is missing or too old, or one of its calls failed."""


def choices(given: object, valid: Iterable[str], most: int = 20) -> str:
    """The valid names for a message, the nearest to `given` first."""
    from difflib import SequenceMatcher

    def distance(name: str) -> float:
        forms = name.lower(), name.lower().rpartition(":")[2]
        return -max(SequenceMatcher(None, str(given).lower(), form).ratio() for form in forms)

    names = sorted(valid, key=distance)
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return "choose from: " + ", ".join(names[:most]) + rest if names else "there are none"


def counted(count: int, noun: str, plural: str = "") -> str:
    """As in `1 variant` or `2,000 variants`. Give `plural` if adding an s does not make it."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"
