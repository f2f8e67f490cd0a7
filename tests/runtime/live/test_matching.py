"""Live kernels: matched by fingerprint and hints, and never given an old binary."""

import warnings

import cuda.tile as ct
import pytest

import tilebuild
from projects import variants_of
from standin import Array
from tilebuild.cutile.recognizing import fingerprint

pytestmark = pytest.mark.filterwarnings("ignore:tilebuild.* are stale")

ARGS = Array(16), 16
KERNELS = """
import functools
import cuda.tile as ct
from PKG import settings

OFFSET = 1

def helper(x, scale=2):
    return x * scale + settings.BIAS

@ct.kernel(occupancy=2)
def fill(out, TILE: ct.Constant[int]):
    ct.store(out, (0,), ct.full((TILE,), helper(OFFSET), out.dtype))

def make(value, sign=1):
    @ct.kernel
    def made(out, TILE: ct.Constant[int]):
        ct.store(out, (0,), ct.full((TILE,), value * sign, out.dtype))
    return made

def wrap(kernel):
    @functools.wraps(kernel, updated=())
    def wrapper(*args):
        return kernel
    return wrapper

@wrap
@ct.kernel
def wrapped(out, TILE: ct.Constant[int]):
    ct.store(out, (0,), ct.zeros((TILE,), out.dtype))
"""
COMMON = 'args = { out = "float32[:]" }\nconstants = { TILE = 16 }\n'
TABLES = f"""
[kernel.fill]
{COMMON}hints = {{ occupancy = [2, 4, {{ none = true }}] }}
[kernel.make]
{COMMON}factory = {{ value = [1, 1.0] }}
[kernel.wrapped]
{COMMON}"""


@pytest.fixture
def library(project, monkeypatch):
    monkeypatch.setenv("TILEBUILD_STRICT", "1")
    project.write("PKG/settings.py", "BIAS = 3")
    project.configure(TABLES, KERNELS).build()
    return project


@pytest.fixture
def ran(driver, library):
    built = {v.symbol: (name, dict(v.hints)) for name, _, v in variants_of(library.build())}

    def ran(kernel):
        tilebuild.launch(0, (1,), kernel, ARGS)
        name, hints = built[driver.symbol.decode()]
        return name.partition(":")[2], hints

    return ran


def test_kernels_find_their_bundle_however_they_were_made(library, ran):
    module = library.module()
    assert ran(module.fill) == ("fill", {"occupancy": 2})
    assert ran(module.fill.replace_hints(occupancy=ct.ByTarget(sm_90=4))) == (
        "fill",
        {"occupancy": 4},
    )
    assert ran(ct.kernel(module.fill._pyfunc)) == ("fill", {})
    assert ran(module.make(1)) == ("make(value=1)", {})
    assert ran(module.make(1.0)) == ("make(value=1.0)", {})
    assert ran(module.wrapped()) == ("wrapped", {})


def test_other_hints_and_closures_miss(library, ran):
    module = library.module()
    with pytest.raises(
        tilebuild.NoVariantError, match="STRICT forbids.*hints are { occupancy = 8 }"
    ):
        ran(module.fill.replace_hints(occupancy=8))
    with pytest.raises(tilebuild.NoVariantError, match=r"factory = { sign=-1, value=1 }"):
        ran(module.make(1, -1))


@pytest.mark.parametrize(
    ("owner", "name", "value"),
    [("kernels", "OFFSET", 1.5), ("settings", "BIAS", 4), ("kernels", "helper", lambda x: x)],
)
def test_a_value_that_changes_after_a_launch_is_a_miss(library, ran, owner, name, value):
    kernel = library.module().fill
    ran(kernel)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(library.module(owner), name, value)
        for changed in kernel, kernel.replace_hints():
            with pytest.raises(tilebuild.NoVariantError, match="has changed since"):
                ran(changed)
    assert ran(kernel)[0] == "fill"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("helper(OFFSET)", "helper(OFFSET + 1)"),
        ("x * scale", "x - scale"),
        ("scale=2", "scale=3"),
        ("OFFSET = 1", "OFFSET = False"),
        ("def fill(out,", "def fill(out: ct.IndexedWithInt64,"),
    ],
)
def test_an_edit_after_the_build_is_a_miss(library, ran, old, new):
    library.write("PKG/kernels.py", KERNELS.replace(old, new))
    with pytest.raises(tilebuild.NoVariantError, match="fill has changed since"):
        ran(library.module().fill)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("OFFSET = 1", "OFFSET = 1; UNUSED = object()"),
        ("BIAS\n", "BIAS  # new\n"),
        ("T = 1", "T = 1.0"),
    ],
)
def test_an_edit_that_leaves_the_bytecode_is_no_miss(library, ran, old, new):
    library.write("PKG/kernels.py", KERNELS.replace(old, new))
    assert ran(library.module().fill)[0] == "fill"


def test_a_miss_uses_the_jit_and_warns_once(driver, library, monkeypatch):
    monkeypatch.delenv("TILEBUILD_STRICT")
    kernel, before = library.module().fill, driver.launches
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for tile in 32, 32, 64:
            tilebuild.launch(0, (1,), kernel, (Array(64), tile))
    assert driver.launches == before + 3
    assert driver.symbol.startswith(b"fill_Kt")  # the JIT's mangled name
    assert ["using the JIT" in str(warning.message) for warning in caught] == [True]

    monkeypatch.setenv("TILEBUILD_STRICT", "1")
    with pytest.raises(tilebuild.NoVariantError, match="'TILE' is 32, not 16"):
        tilebuild.launch(0, (1,), kernel, (Array(64), 32))


def test_new_kernel_objects_reuse_the_fingerprint_and_the_table(library, ran, monkeypatch):
    module = library.module()
    makers = [lambda: module.make(float("1")), lambda: module.fill.replace_hints(occupancy=4)]
    firsts = [make() for make in makers]
    names = list(map(ran, firsts))
    monkeypatch.setattr(fingerprint, "of_kernel", lambda kernel: 1 / 0)
    for make, first, name in zip(makers, firsts, names, strict=True):
        assert ran(second := make()) == name
        assert second._tilebuild[0] is first._tilebuild[0]


MUTABLE = """
import dataclasses, types
import cuda.tile as ct
TABLE, ITEMS, SPACE, FACTOR = {"a": 1}, [1], types.SimpleNamespace(a=1), 1

@dataclasses.dataclass(frozen=True)
class Scaled:
    a: int
    def get(self):
        return self.a * FACTOR

@ct.kernel
def fill(out, C: ct.Constant):
    total = ct.static_eval(sum(TABLE.values()) + sum(ITEMS) + SPACE.a) + C.get()
    ct.store(out, (0,), ct.full((16,), total, out.dtype))
"""


@pytest.mark.parametrize(
    "change",
    ["TABLE['a'] = 2", "TABLE['b'] = 2", "ITEMS[0] = 2", "ITEMS.append(2)", "SPACE.a = 2"]
    + ["FACTOR = 2", "Scaled.get = Scaled.__hash__"],
)
def test_a_change_in_place_or_behind_an_argument_is_a_miss(project, monkeypatch, driver, change):
    monkeypatch.setenv("TILEBUILD_STRICT", "1")
    constant = "constants.C = { dataclass = 'PKG.kernels:Scaled', fields.a = 1 }"
    project.configure(f"[kernel.fill]\nargs.out = 'float32[:]'\n{constant}", MUTABLE).build()
    module = project.module()
    args = Array(16), module.Scaled(1)
    tilebuild.launch(0, (1,), module.fill, args)
    exec(change, vars(module))
    for kernel in module.fill, module.fill.replace_hints():
        with pytest.raises(tilebuild.NoVariantError, match="has changed|another definition"):
            tilebuild.launch(0, (1,), kernel, args)


def test_a_changed_enum_or_dataclass_is_a_miss(project, monkeypatch, driver):
    monkeypatch.setenv("TILEBUILD_STRICT", "1")
    kernels = """
        import enum
        import cuda.tile as ct
        class Size(enum.Enum):
            SMALL = 16
        @ct.kernel
        def fill(out, size: ct.Constant):
            ct.store(out, (0,), ct.zeros((ct.static_eval(size.value),), out.dtype))
    """
    table = "[kernel.fill]\nargs.out = 'float32[:]'\nconstants.size.enum = 'PKG.kernels:Size.SMALL'"
    project.configure(table, kernels).build()
    project.write("PKG/kernels.py", kernels.replace("16", "32"))
    module = project.module()
    for kernel in module.fill, project.load().fill:
        with pytest.raises(tilebuild.NoVariantError, match="another definition of .*Size"):
            tilebuild.launch(0, (1,), kernel, (Array(32), module.Size.SMALL))


SEARCH = """
import cuda.tile as ct
from cuda.tile.tune import exhaustive_search

@ct.kernel
def fill(out, N: ct.Constant[int], TILE: ct.Constant[int]):
    ct.store(out, (ct.bid(0),), ct.full((TILE,), N, out.dtype))

def run(out, n, tiles):
    grid = lambda tile: (1024 // tile,)
    found = exhaustive_search(tiles, 0, grid, fill, lambda tile: (out, n, tile), quiet=True)
    ct.launch(0, grid(found.best.config), fill, (out, n, found.best.config))
    return found
"""
NO_COMPILER = """
import cuda.tile._compile
def absent(): raise FileNotFoundError
cuda.tile._compile._find_compiler_bin = absent
"""


def test_activate_serves_a_library_that_knows_nothing_of_it(project):
    project.write("outsider/__init__.py", SEARCH)
    project.write("second_pack/__init__.py", "")
    table = """
        [kernel.fill]
        args.out = "float32[:]"
        constants.TILE = [16, 64]
        runtime.N = "int32"
    """
    project.configure(table, None, top='layouts = "packed"\nmodules = ["outsider"]').build()
    script = """
tilebuild.activate("second_pack")
tilebuild.activate("PKG")
import cuda.tile as ct
mine = ct.launch = (lambda launch: lambda *args: launch(*args))(ct.launch)
tilebuild.activate("PKG")
assert ct.launch is mine
import outsider

found = outsider.run(Array(1024), 5, [16, 32, 64, 128])
assert (found.best.config, [f[0] for f in found.failures]) == (64, [32, 128]), found
import gc, pickle, weakref
out = Array(1024)
lone, alive = outsider.run(out, 6, [16, 32]), weakref.ref(out)
before = driver.launches
assert lone.best.config == 16 and isinstance(lone.best, ct.tune.Measurement)
assert round(lone.best.mean_us) == 64 and "1 succeeded" in str(pickle.loads(pickle.dumps(lone)))
del out
gc.collect()
assert (driver.launches, alive()) == (before, None)

grid = lambda tile: (1, 70000 if tile == 64 else 1)
found = ct.tune.exhaustive_search([16, 64], 0, grid, outsider.fill, lambda t: (Array(16), 1, t))
assert (found.best.config, [f[:2] for f in found.failures]) == (16, [(64, ValueError)])
try:
    outsider.run(Array(1024), 7, [32])
except tilebuild.NoVariantError as error:
    print(error)
"""
    output = project.python(NO_COMPILER + script)
    assert "tileiras is not installed" in output and "'TILE' is 32" in output
