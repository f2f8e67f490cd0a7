"""Compiler hints, which may differ by arch."""

from collections.abc import Mapping

from tilebuild.bundle.model import Hints

HINT_VALUES = {
    "num_ctas": (1, 2, 4, 8, 16),
    "occupancy": tuple(range(1, 33)),
    "opt_level": (0, 1, 2, 3),
    "num_worker_warps": (1, 2, 4, 8, 16, 32),
}
DEFAULT_OPT_LEVEL = 3

# A number, None for the default, or a ByTarget as sorted (arch or "default", value) pairs.
HintValue = int | None | tuple[tuple[str, int | None], ...]


def hints_for(arch: str, hints: Mapping[str, HintValue]) -> Hints:
    resolved = []
    for name, value in sorted(hints.items()):
        if isinstance(value, tuple):
            targets = dict(value)
            value = targets.get(arch)
            value = targets.get("default") if value is None else value  # as the compiler reads it
        if value is not None and (name, value) != ("opt_level", DEFAULT_OPT_LEVEL):
            resolved.append((name, value))
    return tuple(resolved)
