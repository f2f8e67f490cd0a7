"""Random kernels that compute with their constants, for `generalize` to lift or keep."""

import math
import random
import re
from typing import NamedTuple

from tilebuild.bundle.constants import constant_of
from tilebuild.bundle.model import Array, Dim
from tilebuild.cutile.model import Target
from tilebuild.cutile.trial import trials

TARGET = Target("sm_90", "13.3")
HEAD = """
import math
import cuda.tile as ct

def either(first, a, b):
    if first:
        return a
    return b
"""
DTYPES = ["int32", "float32"] * 2 + ["int64", "int8", "uint8", "int16", "uint32", "uint64"]
DTYPES += ["float16", "bfloat16", "float64"]
# Each changes the tile `t`. `b` is the block's index, ? an integer and ! a float.
STEPS = [
    *("t = t + ?", "t = t * ?", "t = ct.where(t < ?, t, 0)", "t = ct.maximum(t, ?)"),
    *("t = t * !", "t = t * ! + ?", "t = t - !", "t = t // (abs(?) + 1)"),
    "t = t + 1 if ? > 5 else t",
    "t = t + (1 if ? == ? else b)",
    "t = t * (2 if ? % 4 == 0 and ! < 1 else 3)",
    "t = t + (? if b == 0 else ?)",
    "t = t + (N if b == 0 else 64)",
    "t = t * (S if b == 0 else 0.3)",
    "t = t + either(b == 0, N, M)",
    "t = t + either(? < 100, ?, 7)",
    "c = N\n    for _ in range(b + 1):\n        c = M\n    t = t + c",
    "for i in range(min(?, 3)):\n        t = t + t",
    "t = t + ct.full((16,), ?, t.dtype)",
    "t = t + ct.full((16,), !, ct.float16)",
    "t = t + ct.int8(? % 128) + ct.int32(?)",
    "t = t + ct.load(x.slice(0, min(?, 16), 32), (0,), (16,))",
    "t = t + ct.extract(t, (? % 8,), (4,)).reshape((1, 4)).broadcast_to((4, 4)).reshape((16,))",
    "t = t + ct.static_eval(isinstance(N, int)) + ct.static_eval(N * 2 + M)",
    "t = t + ct.gather(x, ct.arange(16, dtype=ct.int32) + ? % 16)",
    "t = t + ct.gather(x, ct.arange(16, dtype=ct.int32), mask=? > 5)",
    "t = t + ct.gather(x, ct.arange(16, dtype=ct.int32), check_bounds=not ? == 64)",
    *("t = t + ? % 0xFFFFFFFFFFFFFFC5", "t = t + ((? & 0xFFFFFFFFFFFFFFFF) >> 40)"),
    *("t = t + min(?, 0xFFFFFFFFFFFFFFFF)", "t = t + ? * x.strides[0]"),
    "for i in range(min(?, 3)):\n        t = t + ct.exp2(-8.0 * ct.float32(i + 1) / 7).astype(t.dtype)",
    "a = ct.full((16,), !, ct.float32)\n    for _ in range(2):\n        a = a * 0.5\n    t = t + ct.exp(a)",
    "t = t + ct.pow(ct.full((16,), !, ct.float32), 0.37)",
    "t = t + ct.truediv(ct.full((16,), !, ct.float32), 3.0, rounding_mode=ct.RoundingMode.APPROX)",
    "t = t + ct.log(ct.where(b == 0, ct.full((16,), !, ct.float32), 0.3))",
    "t = t + ct.sum(ct.ones((1 << ? % 3,), t.dtype))",
    "for i in ct.static_iter(range(min(? // 8, 3))):\n        t = t + i",
    "ct.store(out, (16 * b,), ?)\n    t = t + ct.load(out, (16 * b,), (1,))",
]
INTEGERS = [
    *("(? + ?)", "(? - ?)", "(? * ?)", "(? // 7 + ?)", "(? % 5 - ?)", "(ct.cdiv(?, 8) + ?)"),
    *("min(?, ?)", "max(?, ?)", "(-? ^ ?)", "((? << 3) & ?)", "((? >> 2) | ?)", "(? // ?)"),
    *("(? % (abs(?) + 1))", "(? + int(? * S))"),
]
FLOATS = ["S", "(S * 1.4426950408889634)", "(1.0 / ?)", "(? / 3)", "(S * S - ?)", "-S"]
FLOATS += ["(1 / math.sqrt(abs(?) + 1))", "max(S, 0.25)", "(? ** 2 * 0.1)", "float(?)"]
ROWS = {"N": [3, 10, 64, 300], "M": [2, 5, 64, 12], "S": [0.1, 1.7, 0.3, 0.125]}


class Generated(NamedTuple):
    name: str
    dtype: str
    body: str

    def source(self):
        return f"""
@ct.kernel
def {self.name}(x, out, N: ct.Constant[int], M: ct.Constant[int], S: ct.Constant[float]):
    b, t = ct.bid(0), ct.load(x, (0,), (16,))
    {self.body}
    ct.store(out, (b,), t.astype(ct.float64))
"""

    def params(self, values):
        dtypes = self.dtype, "float64"
        arrays = (Array(dtype, False, False, 16, True, (Dim(),), (Dim(1),)) for dtype in dtypes)
        return [*arrays, *map(constant_of, values)]

    def calls(self, rng, count):
        """Values near its own literals and the ends of dtypes, and equal pairs."""
        literals = [int(n) for n in re.findall(r"(?<![\w.])\d+(?![\w.])", self.body)]
        ends = [0, -1, 127, -128, 255, 2**15, 2**16, 46340, 2**24, 2**31 - 1, -(2**31)]

        def integer():
            pools = literals or ends, ROWS["N"], ends, [rng.randrange(40)], [rng.randrange(5000)]
            return rng.choice(rng.choice(pools)) + rng.choice([-1, 0, 0, 1])

        floats = [0.3, 0.25, 1.0, 0.0, -0.0, 1e-40, 7e4, 1e39, math.inf]
        for _ in range(count):
            n, s = integer(), rng.choice([rng.choice(floats), rng.uniform(-2, 2), rng.random()])
            yield n, n if rng.random() < 0.2 else integer(), s


def kernels(seed, count):
    rng = random.Random(seed)

    def filled(text, depth):
        def choice(match):
            if match[0] == "!":
                return filled(rng.choice(FLOATS), 0)
            if rng.randint(0, depth):
                return filled(rng.choice(INTEGERS), depth - 1)
            return rng.choice(["N", "N", "N", "M", "M", "1", "100"])

        return re.sub("[?!]", choice, text)

    bodies = ("\n    ".join(rng.sample(STEPS, rng.randint(1, 2))) for _ in range(count))
    return [Generated(f"k{i}", rng.choice(DTYPES), filled(b, 2)) for i, b in enumerate(bodies)]


def write(project, generated):
    project.write("PKG/kernels.py", HEAD + "".join(kernel.source() for kernel in generated))
    return project.module()


def build(project, generated):
    """Configures the project for the rows that the front end takes."""
    module, tables = write(project, generated), ""
    for kernel in generated:
        with trials(getattr(module, kernel.name)) as failure:
            rows = zip(*ROWS.values(), strict=True)
            taken = [row for row in rows if not failure(kernel.params(row), TARGET)]
        if taken:
            columns = zip(ROWS, zip(*taken, strict=True), strict=True)
            tables += f"""
[kernel.{kernel.name}]
args = {{ x = "{kernel.dtype}[:]", out = "float64[:]" }}
together = {{ {", ".join(f"{name} = {[*values]}" for name, values in columns)} }}
"""
    return project.configure(tables, None, top='generalize = true\nlayouts = "packed"')
