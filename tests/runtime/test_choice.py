"""Random arrays against the ladder as the docs word it, written here without tilebuild's code."""

import itertools
import random
import struct
from collections import Counter

import numpy as np
import pytest

import tilebuild
from projects import launched
from standin import GPU0
from views import View, random_view

pytestmark = pytest.mark.filterwarnings("ignore:tilebuild:RuntimeWarning")

TRANSPOSED = ["first-transposed", "second-transposed"]
LADDER = ["packed", "mixed", "aligned", *TRANSPOSED]
LADDER += ["trailing", "leading", "first", "contiguous", "strided"]


def addresses(view):
    return [np.dot(index, view.strides) for index in itertools.product(*map(range, view.shape))]


def is_nested(view):
    """The documented test for distinct elements."""
    reach = 0
    for stride, extent in sorted(
        (s, e) for s, e in zip(view.strides, view.shape, strict=True) if e > 1
    ):
        if stride <= reach and 0 not in view.shape:
            return False
        reach += stride * (extent - 1)
    return True


def fits(view, layout, contiguous):
    size, empty = np.dtype(view.dtype).itemsize, 0 in view.shape
    axes = [axis for axis, extent in enumerate(view.shape) if extent > 1 and not empty]
    contiguous = contiguous % len(view.shape) if view.shape else None
    unit = is_nested(view) and all(view.strides[axis] == 1 for axis in axes if axis == contiguous)
    outer = [view.strides[axis] for axis in axes if axis != contiguous]
    aligned = unit and not empty and all(n * size % 16 == 0 for n in (view.offset, *outer))
    packed = aligned and (not view.shape or view.shape[contiguous] * size % 16 == 0)
    return {"strided": True, "contiguous": unit, "aligned": aligned, "packed": packed}[layout]


def holds(rung, views, axes):
    top = max(len(view.shape) for view in views)
    highest = [index for index, view in enumerate(views) if len(view.shape) == top]
    split = {"trailing": highest[1:], "leading": highest[:-1], "first": highest[:1]}
    matrices = sum(len(view.shape) > 1 for view in views)
    if rung in split and matrices < 2:
        return False
    if rung in TRANSPOSED:
        if matrices < (1 if rung == "first-transposed" else 3):
            return False
        turned = highest[TRANSPOSED.index(rung)]
        axes = [axis if i != turned else -2 if axis == -1 else -1 for i, axis in enumerate(axes)]
        rung = "mixed"
    packed = {"mixed": highest, **split}.get(rung)
    return all(
        fits(view, rung if packed is None else "packed" if i in packed else "contiguous", axis)
        for i, (view, axis) in enumerate(zip(views, axes, strict=True))
    )


def check_assumptions(assumed, view, sent):
    """What the compiler was told holds for the values that the kernel got."""
    rank = len(view.shape)
    passed = view._replace(shape=sent[1 : 1 + rank], strides=sent[1 + rank :])
    assert sent[0] == GPU0 + view.offset * np.dtype(view.dtype).itemsize
    assert sent[0] % assumed.base == 0
    assert addresses(passed) == addresses(view)
    assert not assumed.distinct or len(set(addresses(view))) == len(addresses(view))
    for value, dim in zip(sent[1:], assumed.shape + assumed.strides, strict=True):
        assert value >= 0 and value % dim.divisor == 0 and dim.value in (None, value)


def launch_and_check(driver, kernel, views, package="zoo"):
    layouts = ["Q" + "ii" * len(view.shape) for view in views]
    args = tuple(view.array() for view in views)
    sent = driver.capture("".join(layouts), lambda: tilebuild.launch(0, (1,), kernel, args))
    variant, values = launched(driver, package), iter(struct.unpack("=" + "".join(layouts), sent))
    for assumed, view, layout in zip(variant.params, views, layouts, strict=True):
        check_assumptions(assumed, view, tuple(itertools.islice(values, len(layout))))
    return variant


def test_the_best_valid_rung_is_chosen(driver, zoo):
    rng, met = random.Random(1), Counter()
    for _ in range(1500):
        rank = rng.choice([0, 1, 2, 2, 2, 2, 3])
        dtype = "float16" if rank == 3 else rng.choice(["int8", "float16", "float64"])
        views = [random_view(rng, dtype, rank) for _ in range(2)]
        rows = [(-1, -1), (0, -1)] if rank == 2 else [(-1, -1)]
        best = next(rung for rung in LADDER if any(holds(rung, views, axes) for axes in rows))
        chosen = launch_and_check(driver, zoo.copy, views).layout
        # Without axes there are no strides, and the last two rungs differ in name alone.
        assert chosen == best or (rank, best) == (0, "contiguous"), views
        met[best] += 1
    assert met.keys() == set(LADDER) - {"mixed", "first", *TRANSPOSED}


def test_three_matrices_reach_the_rungs_that_part_them(driver, project):
    source = """
        import cuda.tile as ct

        @ct.kernel
        def add(a, b, out):
            ct.store(out, (0, 0), ct.load(a, (0, 0), (8, 8)) + ct.load(b, (0, 0), (8, 8)))
    """
    table = """
        [kernel.add]
        args = { a = "float32[:, :]", b = "float32[:, :]", out = "float32[:, :]" }
    """
    project.configure(table, source, top="").build()
    rng, met, kernel = random.Random(4), Counter(), project.load().add
    for _ in range(1500):
        views = [random_view(rng, "float32", 2) for _ in range(3)]
        best = next(rung for rung in LADDER if holds(rung, views, (-1, -1, -1)))
        assert launch_and_check(driver, kernel, views, project.name).layout == best, views
        met[best] += 1
    assert met.keys() == set(LADDER) - {"mixed"}


def test_mixed_ranks_pins_and_fixed_extents(driver, zoo):
    rng, met = random.Random(2), Counter()
    for _ in range(600):
        views = [random_view(rng, "int32", rank) for rank in (2, 1, 1)]
        best = next(rung for rung in LADDER if holds(rung, views[:2], (-1, -1)))
        variant = launch_and_check(driver, zoo.sum_rows, views)
        fixed = views[0].shape[1] == 32
        assert variant.layout == best, views
        assert variant.params[0].shape[1].value == (32 if fixed else None), views
        assert not variant.params[2].distinct
        met[best, fixed] += 1
    assert {("mixed", True), ("mixed", False), ("packed", True), ("strided", True)} <= met.keys()


def test_a_list_gets_what_holds_for_all_its_arrays(driver, zoo):
    rng, out = random.Random(3), View("int32", (16, 16), (16, 1), 0)
    for _ in range(400):
        views = [random_view(rng, "int32", 2) for _ in range(rng.randint(1, 3))]
        tilebuild.launch(0, (1,), zoo.sum_list, ([view.array() for view in views], out.array()))
        rungs = (r for r in LADDER if r not in ("trailing", "leading", "first"))  # not for lists
        best = next(r for r in rungs if all(holds(r, [view, out], (-1, -1)) for view in views))
        variant, words = launched(driver), driver.uploaded()
        assert variant.layout == best, views
        for index, view in enumerate(views):
            check_assumptions(variant.params[0], view, tuple(words[5 * index : 5 * index + 5]))
