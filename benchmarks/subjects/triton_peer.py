# mypy: allow-untyped-defs
"""subjects.three, in Triton, which reads annotations as its own types."""

import triton
import triton.language as tl


@triton.jit
def three(a, b, out):
    places = tl.arange(0, 16)
    tl.store(out + places, tl.load(a + places) + tl.load(b + places))
