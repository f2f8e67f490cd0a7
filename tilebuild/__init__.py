"""Launch prebuilt cuTile kernels, with no compiler."""

from tilebuild.errors import (
    BundleError,
    CompileError,
    ConfigError,
    DriverError,
    Error,
    NoVariantError,
)
from tilebuild.runtime.counts import stats
from tilebuild.runtime.deployment import Variant, available, preload, report, which
from tilebuild.runtime.entry import activate, launch
from tilebuild.runtime.kernels import Config, Kernel, Kernels, load
from tilebuild.sweeping.entry import sweep
from tilebuild.version import VERSION

__version__ = VERSION

__all__ = [
    "BundleError",
    "CompileError",
    "Config",
    "ConfigError",
    "DriverError",
    "Error",
    "Kernel",
    "Kernels",
    "NoVariantError",
    "Variant",
    "activate",
    "available",
    "launch",
    "load",
    "preload",
    "report",
    "stats",
    "sweep",
    "which",
]
