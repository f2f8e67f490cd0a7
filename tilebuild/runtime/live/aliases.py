"""A library may be loaded from a path under a made-up name, such as `_mylib_cuda_0a1b2c3`."""

import sys
from itertools import combinations
from pathlib import Path


def usual_names(top: str) -> list[str]:
    """What this top-level module may be called where it is installed, the likeliest first."""
    file = getattr(sys.modules.get(top), "__file__", None)
    if not isinstance(file, str):
        return []
    on_disk = Path(file).parent.name if Path(file).stem == "__init__" else Path(file).stem
    if top in (on_disk, "__main__"):
        return []
    words = top.strip("_").split("_")
    spans = sorted(combinations(range(len(words) + 1), 2), key=lambda span: (span[0], -span[1]))
    names = on_disk, *("_".join(words[start:stop]) for start, stop in spans)
    return [name for name in dict.fromkeys(names) if name.isidentifier() and name != top]
