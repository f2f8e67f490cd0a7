"""Tells rounding from a wrong result, element by element. It works on host memory alone.

How far another order of summing may move an element depends on the terms of its sum, which are not
to be seen. So the JIT's own noise is measured. It runs on inputs that are nudged one way, and then
the other way. The effect of the nudges cancels in f(x + d) + f(x - d) - 2 f(x), and what is left
is the rounding noise of each element.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tilebuild.comparing.floats import FORMATS, nudged, numbers_of, unit_at

EQUAL, ROUNDING, DIFFERENT, NOT_COMPARED = "equal", "within rounding", "different", "not compared"
_NO_RESULTS = "the JIT changed no element, or wrote only NaN"

_NARROW_UNITS, _WIDE_UNITS = 3, 64  # in the last place, which any sum may cost
_NOISES = 6  # times the most noise that was measured
_HIDDEN = 2**-11  # of a nudge's effect. For bfloat16 that is 32 of float32's units in the terms.
_MOST_ROUNDS, _FEWEST_ROUNDS = 32, 4
_HOPELESS = 1000  # times the tolerance, after the fewest rounds
_REPEATS, _MOST_WOBBLE = 3, 1 / 4  # of an array's largest value, from one run to the next
# A nudge can flip a comparison in the kernel, and the jump then looks like noise. So noise may
# explain at most this share of the array's largest value. A sum can cancel to nearly zero, so the
# second share, of an input's largest value, is allowed too.
_OF_RESULTS, _OF_INPUTS = 2**-5, 2**-12
_CHUNK = 1 << 16
_PATTERN = 1_000_003  # signs; a prime, so that no row repeats another's

Image = Sequence[Any]  # the bytes of each region of memory
RunJit = Callable[[Image], Image]


class Placed(NamedTuple):
    """An array in an image."""

    name: str
    dtype: str
    item_size: int
    region: int
    offset: int  # in bytes
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    @property
    def size(self) -> int:
        """In bytes, from its first element to the end of its last."""
        pairs = zip(self.shape, self.strides, strict=True)
        return self.item_size * (1 + sum((n - 1) * stride for n, stride in pairs))

    def bits(self, image: Image) -> Any:
        """A view of its elements, as unsigned integers."""
        strides = [stride * self.item_size for stride in self.strides] or None
        memory = image[self.region]
        return np.ndarray(self.shape or (1,), f"u{self.item_size}", memory, self.offset, strides)


class _Suspects:
    """The elements of one array whose values differ, and are not explained yet."""

    def __init__(self, array: Placed, ours: Image, jits: Image) -> None:
        self.array, self.where = array, np.nonzero(array.bits(ours) != array.bits(jits))
        self.ours, self.jits = self.at(ours), self.at(jits)
        self.noise = np.zeros(self.ours.shape)
        self.keep((self.ours != self.jits) & ~((self.ours != self.ours) & (self.jits != self.jits)))

    def __bool__(self) -> bool:
        return bool(self.ours.size)

    def at(self, image: Image) -> Any:
        return numbers_of(self.array.bits(image)[self.where], self.array.dtype)

    def keep(self, kept: Any) -> None:
        self.where = tuple(axis[kept] for axis in self.where)
        self.ours, self.jits, self.noise = self.ours[kept], self.jits[kept], self.noise[kept]

    def add_noise(self, up: Any, down: Any) -> None:
        """From the results of two opposite nudges."""
        near = np.maximum(np.maximum(abs(up), abs(down)), abs(self.jits))
        # The rounding of the results themselves is no noise, though it may hide some.
        beyond = abs(up + down - 2.0 * self.jits) - 2 * unit_at(near, self.array.dtype)
        found = np.maximum(beyond, abs(up - down) * _HIDDEN)
        self.noise = np.maximum(self.noise, np.nan_to_num(found, nan=0, posinf=0))

    def excess(self) -> Any:
        """Each difference over its tolerance."""
        dtype, size = self.array.dtype, self.array.item_size
        units = (_WIDE_UNITS if size > 2 else _NARROW_UNITS if size > 1 else 1) * unit_at(
            self.jits, dtype
        )
        allowed = units + self.noise * (_NOISES if dtype in FORMATS else 1)
        return np.nan_to_num(abs(self.ours.astype("f8") - self.jits) / allowed, nan=np.inf)

    def text(self) -> str:
        firsts = (
            f"{[*map(int, index)]} is {ours}, and the JIT's is {jits}"
            for ours, jits, *index in zip(self.ours[:3], self.jits, *self.where, strict=False)
        )
        count = f"{self.ours.size:,} of {int(np.prod(self.array.shape)):,}"
        return f"{count} elements of '{self.array.name}': {'; '.join(firsts)}"


def judged(
    arrays: Sequence[Placed],
    ours: Image,
    jits: Image,
    before: Callable[[], Image],
    run_jit: RunJit,
    may_round: Callable[[], bool],
) -> tuple[str, str]:
    """The verdict on two launches' memory, and the first values that differ. It changes `ours`."""
    start, suspects = before(), list[_Suspects]()
    with np.errstate(all="ignore"):
        if not all(map(np.array_equal, ours, jits)):
            suspects = [*filter(None, (_Suspects(array, ours, jits) for array in arrays))]
            if stray := _stray_write(arrays, ours, jits):
                return DIFFERENT, stray
        if not suspects:
            return (EQUAL, "") if has_results(arrays, start, jits) else (NOT_COMPARED, _NO_RESULTS)
        rounds = may_round()
        varying = _varying(suspects, start, jits, run_jit, rounds)
        suspects = [found for found in suspects if found.array not in varying]
        far = list[Placed]()
        if rounds:
            far = [found.array for found in suspects if _is_far(found, arrays, start, jits)]
            _explain(suspects, arrays, start, run_jit)
    if wrong := [*filter(None, suspects)]:
        return DIFFERENT, wrong[0].text()
    if varying:
        return NOT_COMPARED, f"the JIT's own '{varying[0].name}' differs from run to run"
    if far:
        why = "differs too much for rounding, but a tiny change of the inputs moves the JIT's too"
        return NOT_COMPARED, f"'{far[0].name}' {why}"
    return ROUNDING, ""


def has_results(arrays: Sequence[Placed], start: Image, jits: Image) -> bool:
    """Whether the JIT changed an element to a number. If not, wrong code could look equal."""
    flags: Any = "external_loop", "buffered", "zerosize_ok"
    return any(
        not np.isnan(numbers_of(new[new != old], array.dtype)).all()
        for array in arrays
        for new, old in np.nditer([array.bits(jits), array.bits(start)], flags, buffersize=_CHUNK)
    )


def _is_far(found: _Suspects, arrays: Sequence[Placed], start: Image, jits: Image) -> bool:
    """Whether an element differs by more than any noise may explain."""
    gaps = abs(found.ours.astype("f8") - found.jits)[found.excess() > 1]
    if not gaps.size or gaps.max() <= _OF_RESULTS * _largest(found.array, jits):
        return False
    floats = (array for array in arrays if array.dtype in FORMATS)
    inputs = (array for array in floats if np.array_equal(array.bits(start), array.bits(jits)))
    return not any(gaps.max() <= _OF_INPUTS * _largest(array, start) for array in inputs)


def _largest(array: Placed, image: Image) -> float:
    sizes = abs(numbers_of(array.bits(image), array.dtype).astype("f8", copy=False))
    return float(sizes.max(initial=0.0, where=np.isfinite(sizes)))


def _stray_write(arrays: Sequence[Placed], ours: Image, jits: Image) -> str | None:
    for array in arrays:
        array.bits(ours)[...] = array.bits(jits)
    for region, pair in enumerate(zip(ours, jits, strict=True)):
        if (found := np.flatnonzero(np.not_equal(*pair))).size:
            own = [array for array in arrays if array.region == region]
            array = max([a for a in own if a.offset <= found[0]] or own[:1], key=lambda a: a.offset)
            offset = int(found[0]) - array.offset
            place = (
                "before"
                if offset < 0
                else "in the gaps of"
                if offset < array.size
                else "past the end of"
            )
            return (
                f"{found.size:,} bytes outside all arrays differ, the first {place} '{array.name}'"
            )
    return None


def _explain(
    suspects: list[_Suspects], arrays: Sequence[Placed], start: Image, run_jit: RunJit
) -> None:
    """Removes the elements that rounding explains. It measures for as long as that may help."""
    rng = np.random.default_rng(0)
    for turn in range(_MOST_ROUNDS + 1):
        for found in suspects:
            found.keep(found.excess() > 1)
        left = [*filter(None, suspects)]
        is_hopeless = turn >= _FEWEST_ROUNDS and all(
            found.excess().max() > _HOPELESS for found in left
        )
        if not left or is_hopeless or turn == _MOST_ROUNDS:
            return
        signs = rng.integers(0, 2, _PATTERN, "i1") * 2 - 1
        results = []
        for own in signs, -signs:
            image = run_jit(_nudged(arrays, start, own))
            results.append([found.at(image).astype("f8") for found in left])
        for found, up, down in zip(left, *results, strict=True):
            found.add_noise(up, down)


def _nudged(arrays: Sequence[Placed], start: Image, signs: Any) -> Image:
    image, used = [region.copy() for region in start], 0
    for array in (array for array in arrays if array.dtype in FORMATS):
        bits = array.bits(start)
        own = np.resize(np.roll(signs, -used), bits.shape)
        array.bits(image)[...] = nudged(bits, array.dtype, own)
        used += bits.size
    return image


def _varying(
    suspects: list[_Suspects], start: Image, jits: Image, run_jit: RunJit, may_round: bool
) -> list[Placed]:
    """The arrays in which the JIT differs from itself by more than the order of a sum explains, as
    it does in the tickets that an atomic counter hands out. Their noise would excuse anything."""
    varying = []
    for _ in range(_REPEATS):
        again = run_jit(start)
        for array in (found.array for found in suspects if found.array not in varying):
            own, most = _Suspects(array, again, jits), 0.0
            if own and may_round and array.dtype in FORMATS:
                most = _largest(array, jits) * _MOST_WOBBLE
            if own and not (most and (abs(own.ours - own.jits) <= most).all()):
                varying.append(array)
    return varying
