"""A hit implies equal bytecode, whatever the kernel reads and however that changes."""

import importlib
import io
import random
import sys

import cuda.tile as ct
import pytest
from cuda.tile import compilation as cc
from cuda.tile._passes.ast2hir import get_function_hir

import tilebuild
from projects import FILL, FILL_TABLE, launched
from standin import Array
from tilebuild.cutile import lowering
from tilebuild.cutile.recognizing import fingerprint

HEAD = "import abc, dataclasses, enum, functools, math, sys, types\nimport cuda.tile as ct\n"
DATA = "@dataclasses.dataclass(frozen=True)\n"
# Definitions of X, in which ? is a number; how the kernel reads it; and whether it is plain.
READS = [
    ("X = ?", "X", True),
    ("X = {'a': [0, (?,)]}", "ct.static_eval(X['a'][1][0])", True),
    ("def X(by=?): return by", "X()", True),
    ("X = (lambda n: lambda: n)(?)", "ct.static_eval(X())", False),
    ("def Xmake(n):\n    def f(): return n\n    return f\nX = Xmake(?)", "X()", True),
    ("X = types.ModuleType('m'); X.n = ?", "X.n", True),
    ("X = types.ModuleType('m'); X.__getattr__ = {'n': ?}.get", "X.n", False),
    ("ct.X = ?", "ct.X", False),
    ("class B(abc.ABC): pass\nX = type('X', (B,), {'n': ?})", "ct.static_eval((lambda c: c.n)(X))", False),
    (DATA + "class XC:\n    a: int = 0\nX = XC()\nvars(X)['n'] = ?", "ct.static_eval(X.n)", False),
    ("class X(enum.Enum):\n    A = ?\n    @enum.property\n    def n(self): return self.value", "ct.static_eval(X.A.n)", False),
    ("class XC: pass\nX = XC(); X.n = ?", "ct.static_eval(X.n)", False),
    ("class XC(int): pass\nX = XC(0); X.n = ?", "ct.static_eval(X.n)", False),
    ("def X(): pass\nX.__doc__ = '?'", "ct.static_eval(int(X.__doc__))", False),
    ("def X(): pass\nX.__doc__ = '?'", "ct.static_eval(int(getattr(X, '__doc__')))", False),
    ("class X(enum.Enum):\n    A = ?", "ct.static_eval(X.A.value)", True),
    (DATA + "class XC:\n    n: int\nX = XC(?)", "X.n", True),
    ("class X(enum.Enum):\n    A = 0\nX.A._n_ = ?", "ct.static_eval(X.A._n_)", False),
    ("def X():\n    n: ct.Constant[int] | XI = ?\n    return n\nXI = ct.Constant[int]", "X()", True),
    ("X = functools.cache(lambda: ?)", "ct.static_eval(X())", False),
]  # fmt: skip


def module_text(chosen, numbers, comment=""):
    parts = [
        (text.replace("?", str(number)).replace("X", f"X{i}"), read.replace("X", f"X{i}"))
        for i, ((text, read, _), number) in enumerate(zip(chosen, numbers, strict=True))
    ]
    total = " + ".join(read for _, read in parts)
    kernel = f"@ct.kernel\ndef k(out):{comment}\n    ct.store(out, (0,), ct.full((16,), {total}, out.dtype))"  # noqa: E501
    return HEAD + "\n".join(text for text, _ in parts) + f"\n{kernel}\n"


def jit_bytecode(kernel):
    get_function_hir.cache_clear()
    convention, output = cc.CallingConvention.cutile_python_v3(), io.BytesIO()
    signature = cc.KernelSignature.from_kernel_args(kernel, (Array(16),), convention)
    options = {"bytecode_version": "13.3", "debug_info": "none"}
    cc.export_kernel(kernel, [signature], output, output_format="tileir_bytecode", **options)
    return output.getvalue()


def is_hit(kernel, *constants):
    try:
        tilebuild.launch(0, (1,), kernel, (Array(16), *constants))
    except tilebuild.NoVariantError:
        return False
    return True


@pytest.fixture(autouse=True)
def strict(monkeypatch):
    monkeypatch.setenv("TILEBUILD_STRICT", "1")
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    before = set(vars(ct))
    yield
    for name in set(vars(ct)) - before:
        delattr(ct, name)


def test_a_hit_is_equal_bytecode_over_generated_kernels_and_mutations(project, driver):
    rng, verdicts = random.Random(0), []
    kernels = [[read] for read in READS] + [rng.sample(READS[:7] + READS[8:], 3) for _ in range(15)]
    for index, chosen in enumerate(kernels):
        project.write(f"PKG/m{index}.py", module_text(chosen, [2] * len(chosen)))
    tables = (f"[kernel.'PKG.m{i}:k']\nargs.out = 'float32[:]'\n" for i in range(len(kernels)))
    project.configure("".join(tables), None).build()

    for index, chosen in enumerate(kernels):
        module = project.module(f"m{index}")
        built = jit_bytecode(module.k)
        assert fingerprint.of_kernel(module.k).plain == all(plain for *_, plain in chosen), chosen
        assert is_hit(module.k), chosen
        for attempt in range(3):
            numbers = [rng.choice([1, 2, 3]) if attempt else 3 for _ in chosen]
            project.write(f"PKG/m{index}.py", module_text(chosen, numbers, "  #" + "!" * attempt))
            kernel = importlib.reload(module).k
            verdicts.append(is_hit(kernel))
            assert verdicts[-1] == (jit_bytecode(kernel) == built), (chosen, numbers)
    assert 5 < sum(verdicts) < len(verdicts) - 30


CHANGES = [
    ("", "min(1, 2)", "min = max"),
    ("def f(): return 1\ndef g(): return 2", "f()", "f.__code__ = g.__code__"),
    (DATA + "class B:\n    n = 1\n" + DATA + "class C(B): pass\nX = C()", "X.n", "C.n = 2"),
    ("X = {n: [n] for n in range(1000)}", "ct.static_eval(X[1][0])", "X[1][0] = 2"),
    ("class C: pass\nX = C(); X.a = C(); X.a.n = 1", "ct.static_eval(X.a.n)", "X.a.n = 2"),
    ("class C:\n    n = 1\nX = C()", "ct.static_eval(X.n)", "X.n = 2"),
    ("X = bytearray([1])", "ct.static_eval(X[0])", "X[0] = 2"),
    ("import os\nX = os.environ; X['_N'] = '1'", "ct.static_eval(int(X['_N']))", "X['_N'] = '2'"),
]


@pytest.mark.parametrize(("text", "read", "change"), CHANGES)
def test_a_new_kernel_object_sees_a_change(project, driver, text, read, change):
    source = module_text([(text, read, None)], [0]).replace("X0", "X")
    project.configure("[kernel.k]\nargs.out = 'float32[:]'", source).build()
    module = project.module()
    assert is_hit(module.k)
    assert len(module.k._tilebuild[2]) < 8  # what each launch checks
    exec(change, vars(module))
    assert not is_hit(module.k.replace_hints())


def test_a_new_kind_of_call_sees_a_change_in_a_large_table(project, driver):
    source = FILL.replace("5", "ct.static_eval(TABLE[TILE])") + "TABLE = [5] * 1000"
    project.configure(FILL_TABLE.replace("16", "[16, 32]"), source).build()
    module = project.module()
    assert is_hit(module.fill, 16)
    module.TABLE[32] = 6
    assert not is_hit(module.fill, 32) and is_hit(module.fill, 16)


def test_a_plain_kernel_runs_no_front_end(project):
    project.configure().build()
    script = """
        import sys
        from PKG.kernels import fill
        tilebuild.launch(0, (1,), fill, (Array(16), 16))
        assert driver.launches == 1 and "cuda.tile._compile" not in sys.modules
    """
    project.python(script, TILEBUILD_STRICT=1)


def test_a_variant_is_judged_once_for_all_values_and_kernel_objects(project, driver, monkeypatch):
    source = FILL.replace("TILE:", "N: ct.Constant[int], TILE:").replace(
        "5", "N + ct.static_eval(X.n)"
    )
    table = FILL_TABLE.replace("TILE =", "N = [1, 2], TILE =")
    top = 'generalize = true\nlayouts = "packed"'
    project.configure(table, f"{source}class C:\n    n = 1\nX = C()", top=top).build()
    lower, runs = lowering.lower, []
    monkeypatch.setattr(lowering, "lower", lambda *args: runs.append(1) or lower(*args))
    assert all(is_hit(project.module().fill.replace_hints(), 2**n, 16) for n in range(2, 30))
    assert len(runs) == 1
    assert "fill needs cuda-tile's front end" in project.cli("plan")


VENDORED = """
import enum
import cuda.tile as ct
class Mode(enum.Enum):
    ONE = 1
    TWO = 2
class Hidden:
    n = 1
HIDDEN = Hidden()
@ct.kernel
def takes(out, MODE: ct.Constant):
    ct.store(out, (0,), ct.full((16,), 1 if MODE == Mode.ONE else 2, out.dtype))
@ct.kernel
def judged(out, MODE: ct.Constant):
    ct.store(out, (0,), ct.full((16,), ct.static_eval(HIDDEN.n + MODE.value), out.dtype))
"""


def test_a_package_that_was_copied_into_another_still_matches(project):
    table = "[kernel.{}]\nargs.out = 'float32[:]'\nconstants.MODE = {{ enum = 'PKG.kernels:Mode.ONE' }}\n"
    project.configure(table.format("takes") + table.format("judged"), VENDORED).build()
    project.write("engine/__init__.py", "")
    project.directory.rename(project.root / "engine/inner")
    script = """
        import sys
        from engine.inner import kernels as k
        loaded = tilebuild.load("engine.inner")
        for kernel in k.takes, loaded.takes, loaded.judged, k.judged:
            assert "cuda.tile._compile" not in sys.modules
            tilebuild.launch(0, (1,), kernel, (Array(16), k.Mode.ONE))
        assert driver.launches == 4
    """
    project.python(script, TILEBUILD_STRICT=1)


def test_a_half_saved_source_is_a_miss(project, driver):
    project.configure().build()
    kernel = project.module().fill
    project.write("PKG/kernels.py", FILL[: FILL.index("5, out")])
    assert not is_hit(kernel, 16)


def test_two_packs_rank_by_what_they_assume(project, driver):
    source = FILL.replace("TILE:", "N: ct.Constant[int], TILE:").replace("5", "N")
    project.write("PKG/kernels.py", source)
    table = FILL_TABLE.replace("fill", "'PKG.kernels:fill'").replace("constants", "#")
    for name, rest in ("weak", "layouts = 'strided'\nruntime.N = 'int32'"), ("strong", "constants.N = [1, 2]"):  # noqa: E501 # fmt: skip
        project.write(f"PKG_{name}/__init__.py", "")
        top = f"package = 'PKG_{name}'\narchs = 90\nlayouts = 'packed'\n"
        project.write("tile.toml", f"{top}{table}constants.TILE = 16\n{rest}")
        project.cli("build")
        tilebuild.load(f"{project.name}_{name}")
    for n in 1, 2:
        assert is_hit(project.module().fill, n, 16)
        assert launched(driver, f"{project.name}_strong").layout == "packed"


SETS_GLOBAL = """
import functools
import cuda.tile as ct
def scale(): return SCALE
DECORATOR
def make(n):
    global SCALE
    SCALE = n
    @ct.kernel
    def fill(out): ct.store(out, (0,), ct.full((16,), scale(), out.dtype))
    return fill
"""
FACTORY = "[kernel.make]\nfactory.n = [1, 2, 3]\nargs.out = 'float32[:]'"


def test_the_build_lowers_what_it_fingerprinted(project, capfd):
    def digests(source):
        bundle = project.configure(FACTORY, source).build()
        return [
            v.bytecode for n in bundle.kernels for v in bundle.variants(bundle.entry(n), "sm_90")
        ]

    plain = SETS_GLOBAL.replace("DECORATOR", "")
    assert digests(plain) == digests(plain.replace("scale(), out", "n, out"))
    project.configure(FACTORY, SETS_GLOBAL.replace("DECORATOR", "@functools.cache"))
    assert "changed during the build: a global" in project.failure(capfd, "--jobs", "1")
