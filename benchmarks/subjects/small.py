"""The kernels whose launches and builds are timed. They do next to nothing on the GPU."""

from typing import Any

import cuda.tile as ct


def add_first(a: Any, b: Any, out: Any) -> None:
    ct.store(out, (0,), ct.load(a, (0,), (16,)) + ct.load(b, (0,), (16,)))


three = ct.kernel(add_first)


def _twelve(
    a: Any,
    b: Any,
    c: Any,
    d: Any,
    e: Any,
    f: Any,
    i: int,
    j: int,
    x: float,
    P: ct.Constant[int],
    Q: ct.Constant[int],
    R: ct.Constant[bool],
) -> None:
    add_first(a, b, c)
    add_first(d, e, f)


def _numbered(a: Any, b: Any, out: Any, N: ct.Constant[int]) -> None:
    ct.store(out, (0,), ct.load(a, (0,), (16,)) + ct.load(b, (0,), (16,)) * N)


twelve, numbered = ct.kernel(_twelve), ct.kernel(_numbered)
