"""Real operators in NumPy, with two orders of summing, and errors planted in their outputs."""

import numpy as np
import pytest

from tilebuild.comparing.floats import FORMATS, nudged, numbers_of
from tilebuild.comparing.verdicts import Placed, judged

F32, MARGIN = np.float32, 256


def bits_of(values, dtype):
    values = np.asarray(values)
    if dtype == "bfloat16":
        word = values.astype(F32).view("u4")
        return ((word + 0x7FFF + (word >> 16 & 1)) >> 16).astype("u2")
    return values.astype(dtype).view(f"u{np.dtype(dtype).itemsize}")


def rounded(values, dtype):
    return numbers_of(bits_of(values, dtype), dtype).astype(F32)


def by_threads(count):
    """Each of `count` threads adds its elements in turn, and then the threads' sums are added."""

    def total(x):
        parts = x.reshape(*x.shape[:-1], -1, count).cumsum(-2, dtype=F32)[..., -1, :]
        return parts.sum(-1, dtype=F32, keepdims=True)

    return total


def layer_norm(total, dtype, x, w, dy):
    centred = x - total(x) / F32(x.shape[1])
    return centred / np.sqrt(total(centred * centred) / F32(x.shape[1]) + F32(1e-5)) * w


def layer_norm_gradient(total, dtype, x, w, dy):
    n, unit = F32(x.shape[1]), layer_norm(total, dtype, x, F32(1), dy)
    return dy * w - total(dy * w) / n - unit * total(unit * dy * w) / n


def gradient_of_a_sum(total, dtype, x, w, dy):
    """It is zero but for noise, as after `layer_norm(x).sum().backward()`."""
    return layer_norm_gradient(total, dtype, x + F32(0.3), w, dy)


def rms_norm_with_casts(total, dtype, x, w, dy):
    scale = rounded(1 / np.sqrt(total(x * x) / F32(x.shape[1])), dtype)
    return rounded(x * scale, dtype) * w


def cross_entropy_gradient(total, dtype, x, w, dy):
    return np.exp(x) / total(np.exp(x)) - (np.arange(x.shape[1]) == 7)


def masked_scores(total, dtype, x, w, dy):
    scores = total(x[:, None, :] * dy[None, :, :])[..., 0]
    return np.where(np.tri(len(x), dtype=bool), scores, F32(-6e4))


def centred_sum(total, dtype, x, w, dy):
    return total(x - total(x) / F32(x.shape[1]))


SIGNALS = (
    layer_norm,
    layer_norm_gradient,
    rms_norm_with_casts,
    cross_entropy_gradient,
    masked_scores,
)
ERRORS = {
    "small ones are zero": lambda y: np.where(abs(y) < abs(y).max() / 50, 0, y),
    "small ones change sign": lambda y: np.where(abs(y) < abs(y).max() / 50, -y, y),
    "all are 3% off": lambda y: y * F32(1.03),
    "the last row is missing": lambda y: np.concatenate([y[:-1], 0 * y[-1:]]),
    "shifted by one": lambda y: np.roll(y, 1, -1),
    "one is 20% off": lambda y: np.where(abs(y) == abs(y[3, :3]).max(), y * F32(1.2), y),
    "one is NaN": lambda y: np.where(y == y[3, 2], np.nan, y),
    "one is infinite": lambda y: np.where(y == y[3, 2], np.inf, y),
}


def verdict_of(arrays, ours, jits, may_round=True):
    """`arrays` has a dtype, first bits and perhaps strides for each. A launch changes an image."""
    placed, start = [], []
    for index, (dtype, bits, *strides) in enumerate(arrays):
        steps = tuple(s // bits.itemsize for s in bits.strides)
        array = Placed(
            f"a{index}", dtype, bits.itemsize, index, MARGIN, bits.shape, *strides or [steps]
        )
        placed.append(array), start.append(np.full(array.size + 2 * MARGIN, 0x5A, "u1"))
        array.bits(start)[...] = bits

    def run(launch, image):
        image = [region.copy() for region in image]
        with np.errstate(all="ignore"):
            launch(image, *(array.bits(image) for array in placed))
        return image

    again = lambda: start, lambda image: run(jits, image), lambda: may_round
    return judged(placed, run(ours, start), run(jits, start), *again)


def verdict_on(operator, dtype, error=lambda y: y, out_dtype=None, seed=0):
    rng, out_dtype = np.random.default_rng(seed), out_dtype or dtype
    inputs = [rng.normal(size=shape).astype(F32) for shape in ((24, 1024), 1024, (24, 1024))]
    if operator is gradient_of_a_sum:
        inputs[1][:], inputs[2][:] = 0.7, 1

    def launch(threads, change):
        def run(image, *bits):
            given = (numbers_of(x, dtype).astype(F32) for x in bits[:-1])
            bits[-1][...] = bits_of(change(operator(by_threads(threads), dtype, *given)), out_dtype)

        return run

    out = bits_of(0 * operator(by_threads(1), dtype, *inputs), out_dtype)
    arrays = [*((dtype, bits_of(x, dtype)) for x in inputs), (out_dtype, out)]
    return verdict_of(arrays, launch(32, error), launch(128, lambda y: y))[0]


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float16"])
@pytest.mark.parametrize("operator", [*SIGNALS, gradient_of_a_sum, centred_sum])
def test_another_order_of_sums_is_no_difference(operator, dtype):
    verdicts = {verdict_on(operator, dtype, seed=seed) for seed in range(3)}
    verdicts.add(verdict_on(operator, dtype, out_dtype="float32"))
    assert verdicts <= {"equal", "within rounding"}
    assert "within rounding" in verdicts or operator is rms_norm_with_casts


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("operator", SIGNALS)
def test_planted_errors_are_found(operator, dtype):
    assert [why for why in ERRORS if verdict_on(operator, dtype, ERRORS[why]) != "different"] == []


@pytest.mark.parametrize(("dtype", "size"), [("float32", 1e-4), ("bfloat16", 1e-3)])
def test_a_float32_output_is_held_to_its_own_digits(dtype, size):
    assert verdict_on(layer_norm, dtype, lambda y: y * F32(1 + size), "float32") == "different"


@pytest.mark.parametrize("operator", [gradient_of_a_sum, centred_sum])
def test_an_error_shows_in_an_output_that_is_all_noise(operator):
    assert verdict_on(operator, "float32", lambda y: y + F32(0.02)) == "different"


def writing(*values):
    def launch(image, *arrays):
        for array, value in zip(arrays, values, strict=True):
            array[...] = value() if callable(value) else value

    return launch


def test_without_a_sum_the_last_digit_counts():
    arrays, ones = [("float32", bits_of(np.zeros(4), "float32"))], bits_of(np.ones(4), "float32")
    assert verdict_of(arrays, writing(ones + 1), writing(ones))[0] == "within rounding"
    assert verdict_of(arrays, writing(ones + 1), writing(ones), may_round=False)[0] == "different"


@pytest.mark.parametrize(
    ("dtype", "ours", "jits", "verdict"),
    [
        ("float8_e4m3fn", 0x7F, 0x7E, "different"),
        ("float8_e5m2", 0x7C, 0x7B, "different"),
        ("float8_e4m3fn", 0x7F, 0xFF, "not compared"),
        ("float8_e4m3fn", 0x41, 0x40, "within rounding"),
        ("uint8", 5, 4, "different"),
    ],
)
def test_bytes(dtype, ours, jits, verdict):
    assert verdict_of([(dtype, np.zeros(16, "u1"))], writing(ours), writing(jits))[0] == verdict


@pytest.mark.parametrize(
    ("offset", "place"), [(-1, "before"), (48, "in the gaps of"), (3 * 64 + 48, "past the end of")]
)
def test_a_write_outside_the_array_is_a_difference(offset, place):
    def stray(image, array):
        image[0][MARGIN + offset] = 0

    verdict, detail = verdict_of([("uint8", np.zeros((4, 48), "u1"), (64, 1))], stray, writing(0))
    assert verdict == "different" and f"{place} 'a0'" in detail


def test_an_output_that_varies_excuses_no_other():
    rng = np.random.default_rng(0)
    arrays = [("int32", np.zeros(64, "u4")), ("int32", np.zeros(64, "u4"))]
    tickets = lambda: rng.permutation(64)  # noqa: E731
    verdict, detail = verdict_of(arrays, writing(tickets, 9), writing(tickets, 8))
    assert verdict == "different" and "'a1'" in detail
    verdict, detail = verdict_of(arrays, writing(tickets, 8), writing(tickets, 8))
    assert verdict == "not compared" and "'a0'" in detail


def test_noise_from_atomics_excuses_no_error_in_the_same_array():
    rng = np.random.default_rng(0)
    x = bits_of(rng.normal(size=(64, 512)), "float32")

    def adding(factor):
        def launch(image, terms, out):
            shuffled = rng.permuted(terms.view(F32), axis=1)
            out[...] = bits_of(shuffled.cumsum(1, dtype=F32)[:, -1] * F32(factor), "float32")

        return launch

    arrays = [("float32", x), ("float32", np.zeros(64, "u4"))]
    assert verdict_of(arrays, adding(1), adding(1))[0] == "within rounding"
    assert verdict_of(arrays, adding(1.001), adding(1))[0] == "different"


@pytest.mark.parametrize("dtype", FORMATS)
def test_a_nudge_is_the_same_both_ways(dtype):
    size = (1 + sum(FORMATS[dtype])) // 8
    bits = np.random.default_rng(0).integers(0, 256, 4096 * size, "u1").view(f"u{size}")
    x, up, down = (numbers_of(b, dtype) for b in (bits, *(nudged(bits, dtype, s) for s in (1, -1))))
    moved = np.isfinite(x) & (up != x)
    assert moved.mean() > 0.5 and np.isfinite(up[moved]).all()
    x, up, down = x[moved], up[moved], down[moved]
    assert (abs((up - x) + (down - x)) <= abs(up - x) / 256).all()


def test_a_launch_that_shows_nothing_is_not_compared():
    ones, nans = (bits_of(np.full(4, x), "float32") for x in (1, np.nan))
    some = np.where([True, False, False, False], ones, nans)
    assert verdict_of([("float32", ones)], lambda *_: None, writing(ones))[0] == "not compared"
    assert verdict_of([("float32", ones)], writing(nans), writing(nans))[0] == "not compared"
    assert (
        verdict_of([("float32", 0 * ones)], writing(some), writing(some + (some == nans)))[0]
        == "equal"
    )


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("out_dtype", ["float32", "int32"])
def test_a_nudge_that_crosses_a_branch_excuses_no_error(dtype, out_dtype):
    mask = bits_of(np.random.default_rng(0).random((8, 256)) > 0.3, dtype)

    def count(image, mask, out):
        out[...] = bits_of((numbers_of(mask, dtype) == 1).sum(1), out_dtype)

    arrays = [(dtype, mask), (out_dtype, np.zeros(8, "u4"))]
    assert verdict_of(arrays, lambda *_: None, count)[0] in ("different", "not compared")
