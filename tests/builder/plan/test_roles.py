"""The default rungs follow how a kernel uses each array, and no rung changes the result."""

import io
import warnings

import pytest
from cuda.tile import compilation as cc

import tilebuild
from projects import launched, variants_of
from standin import GPU0, Array
from tilebuild.cutile.lowering import lower
from tilebuild.cutile.model import Signature, Target
from tilebuild.cutile.signatures import signature_of

DECODE = """
import cuda.tile as ct

@ct.kernel
def decode(k, v, table, lse, count):
    rows = ct.arange(4, dtype=ct.int32)
    total = ct.load(k, (ct.load(count, (0,), ()), 0), (16, 64))
    total += ct.gather(table, ct.arange(64, dtype=ct.int32))
    ct.store(v, (0, 0), total)
    ct.scatter(lse, (0, 0, rows), ct.zeros((4,), lse.dtype))
"""
TABLE = """
[kernel.decode]
args = { k = "T[:, :]", v = "T[:, :]", table = "T[:]", lse = "T[:, :, :]", count = "int32[:]" }
types.T = "float32"
"""


def call(k=None, table=None, lse=None):
    k, lse = k or Array((867, 64)), lse or Array((2, 2, 4))
    return k, Array((16, 64), base=GPU0 + 4096), table or Array(64), lse, Array(4, "int32")


def launch(project, driver, name, args):
    """The variant, and what was warned of."""
    tilebuild.runtime.dispatch._warned.clear()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        tilebuild.launch(0, (1,), project.load()[name], args)
    return launched(driver, project.name), [str(warning.message) for warning in caught]


def test_a_side_array_never_costs_the_operands_their_path(project, driver):
    project.configure(TABLE, DECODE, top="").build()
    for args, aligned in [
        (call(), [16] * 5),
        (call(lse=Array((2, 2, 7))), [16, 16, 16, 1, 1]),
        (call(lse=Array((2, 2, 7), strides=[0, 0, 3], offset=1)), [16, 16, 16, 1, 1]),
        (call(table=Array(63, strides=[2])), [16, 16, 1, 1, 1]),
    ]:
        variant, warned = launch(project, driver, "decode", args)
        assert ([array.base for array in variant.params], warned) == (aligned, [])
        assert variant.params[0].shape[1].divisor == 4
    variant, [warned] = launch(project, driver, "decode", call(k=Array((867, 63))))
    assert variant.layout == "trailing" and "argument 'k'" in warned


def test_listed_rungs_go_by_rank_and_warn_whatever_their_name(project, driver):
    project.configure(TABLE, DECODE, top="layouts = ['mixed']").build()
    variant, [warned] = launch(project, driver, "decode", call())
    assert [array.base for array in variant.params] == [1, 1, 1, 16, 1]
    assert "'mixed' layout" in warned and "the stride of 'k' on axis 0" in warned


def test_a_kernel_that_only_gathers_has_operands_too(project, driver):
    source = """
        import cuda.tile as ct
        @ct.kernel
        def k(x, scale):
            at = ct.arange(1024, dtype=ct.int32)
            ct.scatter(x, at, ct.gather(x, at) * ct.gather(scale, (0, 0)))
    """
    table = "[kernel.k]\nargs = { x = 'float32[:]', scale = 'float32[:, :]' }"
    project.configure(table, source, top="").build()
    variant, warned = launch(project, driver, "k", (Array(4096), Array((3, 3))))
    assert (variant.params[0].shape[0].divisor, warned) == (4, [])


LOADS = """
import cuda.tile as ct

@ct.kernel
def k(x, out):
    at = ct.arange(16, dtype=ct.int32)
    raw = x.get_raw_memory().load_offset(at, mask=at < 3 PAD_VALUE)
    ct.store(out, (0,), ct.load(x, (0,), (16,) PAD_MODE) + raw)
"""
BARE = LOADS.replace("PAD_VALUE", "").replace("PAD_MODE", "")


def exported(kernel, variant):
    output, options = io.BytesIO(), {"bytecode_version": "13.3", "debug_info": "none"}
    signatures = [signature_of("k", variant.params)]
    cc.export_kernel(kernel, signatures, output, output_format="tileir_bytecode", **options)
    return output.getvalue()


def test_only_a_recorded_calls_own_variant_keeps_undetermined_padding(project):
    padded = BARE.replace("(16,) )", "(16,), padding_mode=ct.PaddingMode.ZERO)")
    project.write("PKG/padded.py", padded.replace("< 3 ", "< 3, padding_value=0"))
    project.write("PKG/tiles.py", BARE.replace(" + raw", ""))
    project.write("PKG/padded_tiles.py", padded.replace(" + raw", ""))
    table = "[kernel.'PKG.kernels:k']\nargs = { x = 'float32[16n]', out = 'float32[16n]' }"
    variants = [v for *_, v in variants_of(project.configure(table, BARE, top="").build())]
    assert [v.layout for v in variants if v.jit_padding] == ["seen"] and len(variants) == 5

    def ours(module, variant):
        signature = Signature("k", variant.params, variant.jit_padding)
        kernel = project.module(module).k
        return lower(kernel, [signature], (), Target(None, "13.3"))

    for variant in variants:
        like = "tiles" if variant.jit_padding else "padded_tiles"
        assert ours("tiles", variant).bytecode == exported(project.module(like).k, variant)
        unpadded = ours("kernels", variant).bytecode == exported(project.module().k, variant)
        assert unpadded == variant.jit_padding
        assert not ours("padded", variant).uses["k"].undetermined


HEADER = "# What `tilebuild record` saw launched. It adds to this file on each run.\n"
UNMARKED = "[kernel.'PKG.kernels:k']\nargs = { x = 'float32[:]', out = 'float32[:]' }"


def test_a_recorded_call_with_no_mark_is_built_and_serves_no_better_aligned_one(project, driver):
    project.write("tile.recorded.toml", HEADER + UNMARKED)
    project.configure("", BARE, top="layouts = 'packed'\ninclude = 'tile.recorded.toml'").build()
    variant, warned = launch(project, driver, "k", (Array(1023), Array(1023)))
    assert (variant.layout, warned) == ("seen", [])
    with pytest.raises(tilebuild.NoVariantError, match="better aligned than|extent 1023"):
        launch(project, driver, "k", (Array(1024), Array(1023)))


def test_a_row_with_other_hints_takes_no_rung_from_the_first(project, driver):
    source = "import cuda.tile as ct\n@ct.kernel\ndef k(a): ct.store(a, (0, 0), ct.load(a, (0, 1), (8, 8)))"  # noqa: E501
    rows = "[kernel.k]\nconfig = [{ args.a = 'int8[:, :]', hints.occupancy = 1 }, %s]"
    second = "{ args.a = 'int8[::1, :]', hints.occupancy = 2 }"
    built = [
        {v.symbol for *_, v in variants_of(project.configure(rows % x, source, top="").build())}
        for x in ("", second)
    ]
    assert built[0] < built[1]
    kernel = project.load().k.replace_hints(occupancy=1)
    tilebuild.launch(0, (1,), kernel, (Array((64, 64), "int8", [1, 64]),))
    assert launched(driver, project.name).layout == "first-transposed"


@pytest.mark.parametrize(
    ("test", "flips"),
    [
        ("ct.static_eval(isinstance(N, int))", True),
        ("ct.static_eval(type(N + 0) is int)", True),
        ("is_number(N)", True),
        ("ct.static_eval(isinstance(N, str))", False),
        ("ct.static_eval(N) > 0", False),
    ],
)
def test_runtime_must_not_flip_a_compile_time_test(project, capfd, test, flips):
    source = f"""
        import cuda.tile as ct
        from cuda.tile._execution import static_def
        is_number = static_def(lambda n: isinstance(n, int))
        @ct.kernel
        def k(out, N: ct.Constant[int]):
            ct.store(out, (0,), ct.full((16,), 1 if {test} else 0, out.dtype))
    """
    project.configure("[kernel.k]\nargs.out = 'int32[:]'\nruntime.N = 'int32'", source)
    if flips:
        message = project.failure(capfd)
        assert "kernel.k.runtime.N: PKG/kernels.py:7 runs at compile time" in message
    else:
        assert len(project.build().kernels) == 1


def test_lists_of_operands_are_aligned_all_or_none(project):
    kernel = """
        import cuda.tile as ct

        @ct.kernel
        def copy(sources, targets):
            ct.store(targets[0], (0, 0), ct.load(sources[0], (0, 0), (16, 16)))
    """
    table = (
        '[kernel.copy]\nargs = { sources = "list[float32[:, :]]", targets = "list[float32[:, :]]" }'
    )
    bundle = project.configure(table, kernel, top="").build()
    assert {tuple(a.base for a in v.params) for *_, v in variants_of(bundle)} == {(16, 16), (1, 1)}
