"""Random launches of every parameter kind must leave the same bytes as ct.launch does."""

import importlib
import math
import random
import shutil
import sys

import pytest

import tilebuild
from projects import run

pytestmark = [pytest.mark.gpu, pytest.mark.filterwarnings("ignore:tilebuild:RuntimeWarning")]

SEEDS, LAUNCHES_A_SEED = 16, 150
VECTOR_DTYPES = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 bfloat16 float32"
EXTENTS = [0, 1, 1, 2, 7, 8, 16, 24, 32, 33, 48, 64]


class Interface:
    def __init__(self, tensor):
        self.__cuda_array_interface__ = tensor.__cuda_array_interface__


class Exporter:
    def __init__(self, tensor):
        self.__dlpack__ = tensor.__dlpack__


class Cases:
    """Each case gives a kernel's name, a grid and arguments. Two with one seed agree."""

    def __init__(self, torch, seed, wrap):
        self.torch, self.wrap = torch, wrap
        self.random = random.Random(seed)
        self.generator = torch.Generator().manual_seed(seed)
        self.buffers, self.layouts = [], []
        self.values = importlib.import_module("zoo.values")

    def array(self, dtype, shape, written=False, strides=None):
        """A view with a random layout of a buffer that ends where the view does."""
        choice = self.random.choice
        if strides is None:
            order = list(reversed(range(len(shape))))
            if choice([0, 0, 0, 1]):
                self.random.shuffle(order)
            strides, step = [0] * len(shape), choice([1] * 7 + [2])
            for axis in order:
                strides[axis] = step
                step *= max(shape[axis], 1) + choice([0, 0, 0, 0, 1, 16])
            if shape and not written and choice([0] * 7 + [1]):
                strides[choice(order)] = choice([0, 1])
        offset = choice([0, 0, 0, 0, 1, 16])
        size = offset + 1 + sum(max(e - 1, 0) * s for e, s in zip(shape, strides, strict=True))
        numbers = self.torch.randint(
            0, 2 if dtype == "bool" else 5, (size,), generator=self.generator
        )
        self.buffers.append(numbers.to(getattr(self.torch, dtype)).cuda())
        self.layouts.append((dtype, shape, strides, offset))
        return self.wrap(self.buffers[-1].as_strided(shape, strides, offset))

    def shape(self, rank, most=64):
        return tuple(min(self.random.choice(EXTENTS), most) for _ in range(rank))

    def vector(self, dtype, written=False):
        return self.array(dtype, self.shape(1), written)

    def results(self):
        return self.array("float64", (4,), True)

    def copy(self):
        rank = self.random.randrange(4)
        dtypes = {1: [*VECTOR_DTYPES.split(), "float64"], 3: ["float16"]}
        if self.torch.cuda.get_device_capability() >= (8, 9):
            dtypes[1] += ["float8_e4m3fn", "float8_e5m2"]
        dtype = self.random.choice(dtypes.get(rank, ["int8", "float16", "float64"]))
        shape = self.shape(rank)
        grid = tuple(max(1, math.ceil(extent / 16)) for extent in shape)
        return "copy", grid or (1,), (self.array(dtype, shape), self.array(dtype, shape, True))

    def case(self):
        choice, integer = self.random.choice, self.random.randint
        if choice([0, 0, 1]):
            return self.copy()
        ct = sys.modules["cuda.tile"]
        (m, k, n), (width, pitch) = self.shape(3), choice([(8, 8), (16, 24)])
        symbols = ["", "relu", "naïve", None, ct.float16, self.torch.bfloat16, (1, 2), (1, 2.0), ()]
        makers = {
            "scalars": lambda: (
                self.results(),
                integer(-(2**31), 2**31 - 1),
                self.random.uniform(-9, 9),
                choice([True, False]),
                integer(-(2**52), 2**52),
            ),
            "wide": lambda: (self.vector("int8"), self.vector("int8", True)),
            "static": lambda: (
                self.array("int32", (m, width), strides=(pitch, 1)),
                self.vector("int32", True),
            ),
            "sum_rows": lambda: (
                self.array("int32", (m, k)),
                self.vector("int32"),
                self.vector("int32", True),
            ),
            "sum_list": lambda: (
                [self.array("int32", self.shape(2, 16)) for _ in range(integer(1, 4))],
                self.array("int32", (16, 16), True),
            ),
            "pair": lambda: ((integer(-9, 9), self.vector("int32")), self.vector("int32", True)),
            "part_constant": lambda: (
                (choice([4, 32]), integer(0, 99)),
                self.vector("int32", True),
            ),
            "affine": lambda: (
                self.values.Affine(self.vector("float32"), integer(1, 9) / 4, integer(-9, 9)),
                self.vector("float32", True),
            ),
            "number": lambda: (
                self.results(),
                choice([1, 1.0, True, 0, 0.0, -0.0, math.nan, -1, 2**32]),
            ),
            "symbol": lambda: (self.results(), choice([*symbols, ct.PaddingMode.ZERO])),
            "options": lambda: (
                self.results(),
                choice(list(self.values.Mode)),
                self.values.Pad(7, 2),
            ),
            "shift_twice": lambda: (self.vector("int32"), self.vector("int32", True)),
            "hinted": lambda: (self.vector("float32"), self.vector("float32", True)),
            "count": lambda: (self.vector("int32", True), integer(0, 3), choice([16, 64])),
            "matmul": lambda: (
                self.array("float16", (m, k)),
                self.array("float16", (k, n)),
                self.array("float16", (m, n), True),
            ),
        }
        name = choice(list(makers))
        return name, (1,), makers[name]()

    def take_bytes(self):
        taken = [buffer.view(self.torch.uint8).cpu().numpy().tobytes() for buffer in self.buffers]
        self.buffers, self.layouts = [], []
        return taken


@pytest.mark.parametrize("seed", range(SEEDS))
def test_random_launches(zoo, torch, cupy, seed):
    import cuda.tile as ct
    from zoo import kernels as live

    producers = random.Random(seed)

    def from_any_producer(tensor):
        if "float8" in str(tensor.dtype) or tensor.dtype == torch.bfloat16:
            return producers.choice([tensor, Exporter(tensor)])
        return producers.choice([lambda t: t, Interface, Exporter, cupy.from_dlpack])(tensor)

    def for_the_jit(tensor):
        """ct.launch ends in an illegal instruction on an empty array that looks contiguous."""
        return tensor if tensor.numel() else tensor.as_strided(tensor.shape, [3] * tensor.ndim)

    ours, theirs = Cases(torch, seed, from_any_producer), Cases(torch, seed, for_the_jit)
    stream = torch.cuda.current_stream()
    for number in range(LAUNCHES_A_SEED):
        name, grid, args = ours.case()
        print(name, *ours.layouts)  # which pytest shows after a failure
        dependent = number % 8 == 0
        tilebuild.launch(stream, grid, zoo[name], args, programmatic_dependent_launch=dependent)
        result = ours.take_bytes()
        name, grid, args = theirs.case()
        ct.launch(stream, grid, getattr(live, name), args)
        assert result == theirs.take_bytes(), (number, name, args)


SANITIZED = """
import sys, warnings, torch, cuda.tile, tilebuild
from test_against_jit import Cases
warnings.simplefilter("ignore")
zoo, cases = tilebuild.load("zoo"), Cases(torch, 0, lambda tensor: tensor)
for _ in range(200):
    name, grid, args = cases.case()
    tilebuild.launch(0, grid, zoo[name], args)
    cases.take_bytes()
print("launched them all")
"""


@pytest.mark.skipif(not shutil.which("compute-sanitizer"), reason="needs compute-sanitizer")
def test_random_launches_stay_in_bounds(zoo_root, torch, request):
    output = run(
        *("compute-sanitizer", "--error-exitcode=9"),
        "--report-api-errors=no",  # cuda-bindings probes for functions that the driver may lack
        *(sys.executable, "-c", SANITIZED),
        cwd=zoo_root,
        PYTHONPATH=":".join([str(request.path.parent), *sys.path]),
        PYTORCH_NO_CUDA_MEMORY_CACHING=1,  # so that each buffer is an allocation of its own
    )
    assert "launched them all" in output
    assert "ERROR SUMMARY: 0 errors" in output
