"""Random kernels that compute with their constants, for `generalize` to lift or keep."""

import random
from typing import NamedTuple

from tilebuild.bundle.constants import constant_of
from tilebuild.bundle.model import Array, Dim
from tilebuild.cutile.model import Target
from tilebuild.cutile.trial import trials

TARGET = Target("sm_90", "13.3")
DTYPES = ["int32"] * 3 + ["float32"] * 2 + ["int64", "int8", "uint32", "float16"]
USES = [
    *("t + {}", "t * {}", "ct.where(t < {}, t, 0)", "ct.maximum(t, {})", "t * S + {}") * 2,
    *("t * (S * S) + {}", "t + {} / 3", "t + {} * 0.1", "t + 1 if {} > 5 else t"),
    *("ct.full((16,), {}, t.dtype)", "t + ct.static_eval(isinstance(N, int)) + {}"),
]
FORMS = [
    *("({} + {})", "({} - {})", "({} * {})", "({} * {})", "({} // 7 + {})", "({} % 5 - {})"),
    *("(ct.cdiv({}, 8) + {})", "min({}, {})", "max({}, {})", "(-{} ^ {})", "(({} << 3) & {})"),
    *("(({} >> 2) | {})", "({} // (abs({}) + 1))", "({} % (abs({}) + 1))"),
]
ROWS = {"N": [3, 10], "M": [2, 5], "S": [0.1, 1.7]}


class Generated(NamedTuple):
    name: str
    dtype: str
    use: str
    expression: str

    def source(self):
        return f"""
@ct.kernel
def {self.name}(x, out, N: ct.Constant[int], M: ct.Constant[int], S: ct.Constant[float]):
    t = ct.load(x, (0,), (16,))
    ct.store(out, (0,), ({self.use.format(self.expression)}).astype(ct.float64))
"""

    def params(self, row):
        dtypes = self.dtype, "float64"
        arrays = (Array(dtype, False, False, 16, True, (Dim(),), (Dim(1),)) for dtype in dtypes)
        return [*arrays, *(constant_of(values[row]) for values in ROWS.values())]

    def table(self):
        return f"""
[kernel.{self.name}]
args = {{ x = "{self.dtype}[:]", out = "float64[:]" }}
together = {{ {", ".join(f"{name} = {values}" for name, values in ROWS.items())} }}
"""


def kernels(seed, count):
    rng = random.Random(seed)

    def expression(depth):
        if not depth:
            return rng.choice(["N", "N", "M", "M", "1", "3", "100"])
        return rng.choice(FORMS).format(expression(depth - 1), expression(rng.randrange(depth)))

    return [
        Generated(f"k{i}", rng.choice(DTYPES), rng.choice(USES), expression(rng.randint(1, 3)))
        for i in range(count)
    ]


def build(project, generated):
    """Configures the project for those that the front end takes."""
    project.write(
        "PKG/kernels.py", "import cuda.tile as ct\n" + "".join(k.source() for k in generated)
    )

    def is_taken(kernel):
        with trials(getattr(project.module(), kernel.name)) as failure:
            return not any(failure(kernel.params(row), TARGET) for row in range(2))

    tables = "".join(kernel.table() for kernel in generated if is_taken(kernel))
    return project.configure(tables, None, top='generalize = true\nlayouts = "packed"')


def ends(lifted):
    return -(
        2**31
    ) if lifted.low is None else lifted.low, 2**31 - 1 if lifted.high is None else lifted.high
