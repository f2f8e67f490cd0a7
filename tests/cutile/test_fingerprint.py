import pytest

from tilebuild.cutile.recognizing import fingerprint

HEAD = """
import contextlib, dataclasses, enum, functools, math, os, types, typing
import numpy as np
import cuda.tile as ct
"""
FROZEN = "@dataclasses.dataclass(frozen=True)\nclass D:\n"
KERNEL = "\n@ct.kernel\ndef k(out):\n    ct.store(out, (0,), {})\n"

# Definitions with a ? in them, what the kernel reads, and two things for the ? to be.
PAIRS = {
    "zero's sign": ("X = ?", "X", "0.0", "-0.0"),
    "nested containers": ("X = {'a': [(1, ?)]}", "X['a']", "1", "True"),
    "set": ("X = {'a', ?}", "X", "'b'", "'c'"),
    "dtype": ("X = ?", "X", "ct.float16", "np.float32"),
    "function of cuTile": ("X = ?", "X(1)", "ct.exp", "ct.exp2"),
    "function of math": ("X = ?", "X(1)", "math.sin", "math.cos"),
    "module": ("X = ?", "X.sqrt(1)", "math", "ct"),
    "shadowed builtin": ("?", "min(1, 2)", "", "min = max"),
    "ct.function": ("@ct.function\ndef f(): return ?", "f()", "1", "2"),
    "helper's helper": ("Y = ?\ndef g(): return Y\ndef f(): return g()", "f()", "1", "2"),
    "recursion": ("Y = ?\ndef f(n): return f(n - 1) if n else Y", "f(1)", "1", "2"),
    "keyword default": ("Y = ?\ndef f(*, y=Y): return y", "f()", "1", "2"),
    "nested function": ("Y = ?\ndef f(): return (lambda: Y)()", "f()", "1", "2"),
    "comprehension": ("Y = ?", "[Y for _ in (1, 2)]", "1", "2"),
    "lambdas on a line": ("f = [lambda x: x + 1, lambda x: x + 2][?]", "f(0)", "0", "1"),
    "partial": ("def g(a): return a\nf = functools.partial(g, ?)", "f()", "1", "2"),
    "namespace": ("X = types.SimpleNamespace(a=?)", "X.a", "1", "2"),
    "class attribute": ("class C:\n    a = ?", "C.a", "1", "2"),
    "enum's value": ("class E(enum.Enum):\n    A = ?", "E.A.value", "1", "2"),
    "named tuple": ("class T(typing.NamedTuple):\n    a: int\nX = T(?)", "X.a", "1", "2"),
    "function's attribute": ("def f(): pass\nf.a = ?\ndef g(h): return h.a", "g(f)", "1", "2"),
    "class variable": (
        FROZEN + "    S: typing.ClassVar[int] = 0\nD.S = ?\nX = D()",
        "X.S",
        "1",
        "2",
    ),
    "default factory": (
        FROZEN + "    a: int = dataclasses.field(default_factory=?)",
        "D()",
        "int",
        "float",
    ),
    "keyword-only field": (
        FROZEN + "    a: int = dataclasses.field(kw_only=?)",
        "D(1)",
        "True",
        "False",
    ),
    "underscored attribute": (FROZEN + "    _field_width = ?\nX = D()", "X._field_width", "1", "2"),
    "global beside a loop's variable": ("Y = ?", "[Y for Y in (Y, 0)]", "1", "2"),
    "enum with a __new__": (
        "class E(enum.Enum):\n    A = 1, ?\n    def __new__(cls, value, width):\n"
        "        self = object.__new__(cls)\n        self._value_, self.width = value, width\n"
        "        return self\nX = E.A",
        "X.width",
        "1",
        "2",
    ),
    "context manager": ("@contextlib.contextmanager\ndef f(): yield ?", "f()", "1", "2"),
    "dataclass's method": (
        "@dataclasses.dataclass(frozen=True)\nclass D:\n    a: int\n"
        "    def f(self): return ?\nX = D(1)",
        "X.f()",
        "1",
        "2",
    ),
    "class method": (
        "class C:\n    a = ?\n    @classmethod\n    def f(cls): return cls.a",
        "C.f()",
        "1",
        "2",
    ),
    "wrapper that copies a name": (
        "@functools.wraps(math.sin)\ndef f(x): return ?",
        "f(1)",
        "1",
        "2",
    ),
}
OPAQUE = {
    "array": ("X = np.zeros(3)", "X[0]"),
    "object": ("class C: pass\nX = C()\nX.a = 1", "X.a"),
    "environment": ("", "ct.static_eval(int(os.environ['A']))"),
    "file": ("", "ct.static_eval(open('a').read())"),
    "whole module": ("", "getattr(os, 'sep')"),
    "no source": ("f = eval('lambda: 1')", "f()"),
    "import inside": ("def f():\n    import time\n    return time.time()", "f()"),
    "bound method of a list": ("f = [1].index", "f(1)"),
}


@pytest.fixture
def mark(project):
    count = iter(range(99))

    def mark(definitions, read):
        name = f"m{next(count)}"
        project.write(f"PKG/{name}.py", HEAD + definitions + KERNEL.format(read))
        return fingerprint.of_kernel(project.module(name).k)

    return mark


@pytest.mark.parametrize("case", PAIRS)
def test_what_the_compiler_reads_counts(mark, case):
    text, read, one, other = PAIRS[case]
    first, again, second = (mark(text.replace("?", x), read) for x in (one, one, other))
    assert first.digest and second.digest, (first.why_none, second.why_none)
    assert first.digest == again.digest != second.digest


@pytest.mark.parametrize("case", OPAQUE)
def test_what_cannot_be_encoded_leaves_none(mark, case):
    found = mark(*OPAQUE[case])
    assert found.digest is None and found.why_none


def test_a_local_name_hides_a_global(mark):
    assert mark("a = object()", "(lambda a: a)(1)").digest


def test_it_is_the_same_in_every_process(project):
    definitions = "class M(enum.Enum):\n    A, B, C = 1, 2, 3\nX = {M.A, M.B, M.C, 'a', 'b'}\n"
    project.write("PKG/m.py", HEAD + definitions + "def f():\n    assert X" + KERNEL.format("f()"))
    script = "from tilebuild.cutile.recognizing.fingerprint import *\n"
    script += "from PKG.m import k\nprint(of_kernel(k).digest)"
    digests = {project.python(script, "", PYTHONHASHSEED=n, PYTHONOPTIMIZE=n % 2) for n in range(4)}
    assert digests == {f"{fingerprint.of_kernel(project.module('m').k).digest}\n"}
