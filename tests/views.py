"""Random views of memory on the stand-in's GPU."""

from typing import NamedTuple

from standin import Array


class View(NamedTuple):
    dtype: str
    shape: tuple
    strides: tuple
    offset: int

    def array(self):
        return Array(self.shape, self.dtype, self.strides, self.offset)


def random_view(rng, dtype, rank):
    shape = [rng.choice([0, 1, 1, 2, 3, 8, 8, 16, 16, 32, 32, 32]) for _ in range(rank)]
    shape = [rng.choice([2, 8]) if extent > 8 and rank == 3 else extent for extent in shape]
    strides, step = [0] * rank, 1
    for axis in rng.sample(range(rank), rank) if rng.random() < 0.25 else reversed(range(rank)):
        strides[axis] = step
        step *= max(shape[axis], 1) + rng.choice([0, 0, 0, 1, 16])
    if rank and rng.random() < 0.25:
        strides[rng.randrange(rank)] = rng.choice([0, 1, 2, 16, 48])
    return View(dtype, tuple(shape), tuple(strides), rng.choice([0, 0, 0, 0, 1, 16]))
