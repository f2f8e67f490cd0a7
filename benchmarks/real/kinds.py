"""What each kind of variant buys, which orders the steps of `budget`.

For each launch of Liger's operators, every valid variant of the `liger` pack is timed, and is set
beside the next weaker one, which would serve the launch if it were dropped.
"""

import importlib
import statistics
import sys
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

from benchmarks.measure import Result, figure
from benchmarks.real import ranges
from benchmarks.subjects.operators import leaf, liger
from tilebuild.bundle.model import Kind, Variant
from tilebuild.comparing import launches
from tilebuild.cutile import hooks
from tilebuild.runtime import driver, programs
from tilebuild.runtime.searches.timing import stopwatch

# Hidden and inner sizes, and a vocabulary.
SIZES = {
    "round sizes": [(4096, 14336, 128256), (2048, 8192, 32000), (2304, 9216, 151936)],
    "odd sizes": [(4096, 14336, 50257), (2048, 8192, 32001), (2304, 9216, 151665)],
}


def measure(scratch: Path) -> Iterator[Result]:
    import torch

    sys.path.insert(0, str(ranges.pack_of("liger")))
    importlib.import_module("liger_pack")
    gains: dict[str, list[float]] = {}
    for name, sizes in SIZES.items():
        hooks.set_public(partial(_time_each, gains, name))
        for tokens, (hidden, inner, words) in ((n, x) for n in (100, 4096) for x in sizes):
            liger(
                "cross_entropy",
                "CrossEntropy",
                leaf(tokens, words),
                torch.arange(tokens).cuda(),
                None,
            )
            if name == "round sizes":
                rows, weight = partial(leaf, tokens, hidden), partial(leaf, hidden)
                liger("rms_norm", "RMSNorm", rows(), weight(), 1e-6, 0.0, "llama", True)
                liger("layer_norm", "LayerNorm", rows(), weight(), weight(), 1e-6)
                liger("swiglu", "SiLUMul", leaf(tokens, inner), leaf(tokens, inner))
                liger("geglu", "GELUMul", leaf(tokens, inner), leaf(tokens, inner))
    for what, ratios in sorted(gains.items()):
        yield figure(
            f"without {what}, {len(ratios)} launches", statistics.geometric_mean(ratios), "x"
        )
        yield figure("  at most", max(ratios), "x")


def _time_each(gains: dict[str, list[float]], sizes: str, *given: Any) -> None:
    stream, grid, kernel, args = given
    read = launches.read(stream, grid, kernel, args)
    assert read
    dispatcher, reading, call, _ = read
    values = tuple(memoryview(reading[1]).cast("q"))

    def microseconds(source: Any, variant: Variant) -> float:
        function, words = (
            driver.load_function(source.bundle, variant),
            programs.words_of(variant, call, values)[0],
        )

        def queue(begin: Callable[[], None]) -> None:
            begin()
            driver.launch(function, grid, words)

        with stopwatch(call.device, 0) as watch:
            return statistics.median(*watch.in_turns([queue], 15))

    valid = dispatcher.valid(call._replace(grid=0), driver.device(call.device).arch)
    timed = [(variant, microseconds(source, variant)) for source, variant in valid]
    for (variant, time), (weaker, then) in pairwise(timed):
        if variant.kind in (Kind.FIXED_LOOP, Kind.SINGLE_PASS) and weaker.kind is Kind.GENERAL:
            gains.setdefault(f"a short loop, {sizes}", []).append(then / time)
    if timed[1:]:
        general = next((time for v, time in timed if v.kind is Kind.GENERAL), timed[0][1])
        gains.setdefault(f"all but the fallback, {sizes}", []).append(timed[-1][1] / general)
