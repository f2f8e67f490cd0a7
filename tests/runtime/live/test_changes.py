"""After a first launch something changes. A new kernel from the factory must not run old code."""

import pytest

import tilebuild
from projects import variants_of
from standin import Array

HEAD = "import dataclasses, itertools, os\nimport cuda.tile as ct\nfrom PKG import settings\n"
MAKE = """
def make():
    @ct.kernel
    def k(out):
        ct.store(out, (0,), ct.full((16,), ct.static_eval({}), out.dtype))
    return k
"""
SETTINGS = """
import os
def __getattr__(name):
    if name == "EPS":
        return float(os.environ.get("EPS", "0.5"))
    raise AttributeError(name)
"""
WITH_METADATA = "@dataclasses.dataclass\nclass C:\n    x: int = dataclasses.field(metadata=NOTES)"
CASES = {
    "a module's __getattr__": ("", "settings.EPS", "os.environ['EPS'] = '0.25'"),
    "a patched class method": (
        "class C:\n    @classmethod\n    def get(cls): return 1\nc = C()",
        "c.get()",
        "C.get = classmethod(lambda cls: 2)",
    ),
    "a patched method of a dataclass": (
        "@dataclasses.dataclass(frozen=True)\nclass C:\n    @classmethod\n    def get(cls): return 1\nc = C()",
        "c.get()",
        "C.get = classmethod(lambda cls: 2)",
    ),
    "a method read from its class": (
        "class C:\n    @classmethod\n    def get(cls): return 1",
        "C.get()",
        "C.get = classmethod(lambda cls: 2)",
    ),
    "a method put on an instance": ("class C:\n    def get(self): return 1\nc = C()", "c.get()", "c.get = lambda: 2"),
    "a metaclass's property": (
        "class M(type):\n    eps = property(lambda _: float(os.environ.get('EPS', 1)))\nclass C(metaclass=M): pass",
        "C.eps",
        "os.environ['EPS'] = '0.25'",
    ),
    "a field's metadata": (
        "NOTES = {'scale': 1}\n" + WITH_METADATA,
        "dataclasses.fields(C)[0].metadata['scale']",
        "NOTES['scale'] = 2",
    ),
    "metadata by a special name": (
        "NOTES = {'scale': 1}\n" + WITH_METADATA,
        "C.__dataclass_fields__['x'].metadata['scale']",
        "NOTES['scale'] = 2",
    ),
    "state that C code holds": ("c = itertools.count(1)", "len(repr(c))", "[*itertools.islice(c, 99)]"),
}  # fmt: skip


@pytest.mark.parametrize(("defined", "read", "change"), CASES.values(), ids=CASES)
def test_a_new_kernel_misses(project, monkeypatch, defined, read, change):
    monkeypatch.setenv("EPS", "0.5")
    project.write("PKG/settings.py", SETTINGS)
    table = '[kernel.make]\nfactory = {}\nargs = { out = "float32[:]" }'
    project.configure(table, HEAD + defined + MAKE.format(read)).build()
    module = project.module()
    assert tilebuild.which(0, module.make(), (Array(16),))
    exec(change, vars(module))
    assert not tilebuild.which(0, module.make(), (Array(16),))


def test_an_edit_of_a_fields_metadata_is_a_miss_and_a_new_build(project):
    source = HEAD + "NOTES = {'scale': 1}\n" + WITH_METADATA
    source += MAKE.format("dataclasses.fields(C)[0].metadata['scale']")
    project.write("PKG/settings.py", "")
    table = '[kernel.make]\nfactory = {}\nargs = { out = "float32[:]" }'
    project.configure(table, source).build()
    project.write("PKG/kernels.py", source.replace(": 1}", ": 2}"))
    code = "from PKG.kernels import make\nprint(tilebuild.which(0, make(), (Array(16),)))"
    assert project.python(code, PYTHONWARNINGS="ignore") == "None\n"
    project.build()
    assert "Variant" in project.python(code)


MODES = "import enum\nclass Mode({}enum.Enum):\n    A = 'a'"
WITH_A_MODE = """
import cuda.tile as ct
from library import Mode

@ct.kernel
def reads(out):
    ct.store(out, (0,), ct.full((16,), ct.static_eval(5 if Mode.A == "a" else 6), out.dtype))

@ct.kernel
def takes(out, MODE: ct.Constant):
    ct.store(out, (0,), ct.full((16,), ct.static_eval(5 if MODE == "a" else 6), out.dtype))
"""
MODE_TABLES = """
[kernel.reads]
args = { out = "float32[:]" }
[kernel.takes]
args = { out = "float32[:]" }
constants = { MODE = { enum = "library:Mode.A" } }
"""


def test_another_base_of_an_enum_is_a_miss_and_a_new_build(project):
    code = """
        from PKG.kernels import *
        calls = (reads, (Array(16),)), (takes, (Array(16), Mode.A))
        print(*(bool(tilebuild.which(0, *call)) for call in calls))
    """
    project.write("library.py", MODES.format(""))
    before = project.configure(MODE_TABLES, WITH_A_MODE).build()
    before = {variant.bytecode for *_, variant in variants_of(before)}
    assert project.python(code) == "True True\n"
    project.write("library.py", MODES.format("str, "))
    assert project.python(code) == "False False\n"
    assert not before & {variant.bytecode for *_, variant in variants_of(project.build())}
    assert project.python(code) == "True True\n"
