"""A sweep under `record`: looks for the points that need a new variant."""

import gc
from collections import Counter
from collections.abc import Hashable, Iterable
from random import Random

from tilebuild.bundle.identity import KernelId
from tilebuild.errors import counted
from tilebuild.needs.asking import Needed
from tilebuild.record.events import Launched, Unbounded
from tilebuild.record.listing import Listing
from tilebuild.sweeping.explorer import Explorer
from tilebuild.sweeping.space import Point, Space
from tilebuild.watching.events import Log
from tilebuild.watching.sweeps import watched_sweep

_TIMED = 48  # points, on a real GPU that has a build to time
# With so few repeats among so many uniform points, a kernel has thousands of families.
_PROBES, _REPEATS = 128, 4


def find(space: Space, listing: Listing, log: Log, points: int, only_times: bool) -> None:
    # Without this, each garbage collection would walk all the objects that the imports made.
    gc.freeze()
    listing.start_sweep()
    with watched_sweep(space, log, must_launch=False) as sweep:
        explorer = Explorer(sweep.runs)
        space.status = lambda: f", {_kinds(explorer)}"
        if only_times and space.size > _TIMED:
            _visit(explorer, space.spread(_TIMED))
            claim = "they were for timing, so they claim nothing about the other points"
        elif space.is_small(points):
            _visit(explorer, space.whole())
            claim = f"it ran all {space.size:,} points"
        elif kernel := _unbounded(explorer, space):
            log(Unbounded(kernel))
            claim, sweep.failure = "it was given up", _refusal(kernel, space, listing.swept[kernel])
        else:
            count = explorer.explore(points)
            claim = f"{counted(count, 'random point')} in a row needed no new variant"
        idle = f" ({sweep.runs.idle:,} launched nothing)" * bool(sweep.runs.idle)
        sweep.claim = f"{space.runs:,} points{idle}, {_kinds(explorer)}; {claim}"


def _visit(explorer: Explorer, points: Iterable[Point]) -> None:
    for point in points:
        explorer.visit(point)


def _unbounded(explorer: Explorer, space: Space) -> KernelId | None:
    """A kernel that needs another family at nearly every point, so that no search would end."""
    rng, families = Random(0), set[Hashable]()
    novel, repeats = Counter[KernelId](), Counter[KernelId]()
    for turn in range(4 * _PROBES):
        found = explorer.visit(tuple(axis.draw(rng, 0) for axis in space.axes))
        own = {(k, x.family) for k, x in found if isinstance(k, KernelId) and isinstance(x, Needed)}
        for kernel in sorted({kernel for kernel, _ in own}):
            is_novel = any(pair[0] == kernel for pair in own - families)
            (novel if is_novel else repeats)[kernel] += 1
            if novel[kernel] >= _PROBES and repeats[kernel] <= _REPEATS:
                return kernel
        families |= own
        if turn >= _PROBES // 4 and all(repeats[kernel] > _REPEATS for kernel in novel):
            break
    return None


def _refusal(kernel: KernelId, space: Space, launches: list[Launched]) -> str:
    values: dict[str, set[Hashable]] = {}
    for launch in launches:
        for name, value in *launch.call.params, *(launch.call.factory or ()):
            values.setdefault(name, set()).add(value)
    kept = {name for launch in launches for name in launch.kept}
    name = max(
        values,
        key=lambda n: (len(values[n]) >= _PROBES // 2 and n in kept, len(values[n])),
        default="",
    )
    cause = f"its {name} took {len(values[name]):,} values" if name else "it differs"
    return (
        f"nearly every point of {space.name} needs a new variant of {kernel}: {cause}, and "
        "one variant cannot serve several. Its rows from this sweep are not kept. Sweep only the "
        f'values that users bring, or put `exclude = ["{kernel}"]` in tile.toml. If the kernel is '
        "not generalized, `generalize = true` may be enough."
    )


def _kinds(explorer: Explorer) -> str:
    return counted(len(explorer.found), "kind of call", "kinds of call")
