from projects import FILL, FILL_TABLE, variants_of
from tilebuild.builder.compile.toolchain import find_toolchain
from tilebuild.bundle.storage.fatbin import archs_in
from tilebuild.spec import writer as spelling

TWO = """
import cuda.tile as ct
@ct.kernel(occupancy=2)
def k(a, M: ct.Constant, N: ct.Constant): pass
"""


def test_axes_rows_and_archs(project):
    tables = """
        [kernel.k]
        args.a = "T"
        types = { T = ["int32", "float32"] }
        constants = { M = 1, N = [1, 2] }
        [[kernel.k.config]]
        archs = ["sm_90", "sm_120"]
        types.T = "int32"
        constants.N = 9
        hints = { num_ctas = 2, occupancy = { none = true } }
        [[kernel.k.config]]
        [[kernel.k.config]]
        constants = { a = 5, N = 2 }
    """
    bundle = project.configure(tables, TWO, archs="80, 90", top="").build()
    built = {arch: [] for arch in bundle.archs}
    for _, arch, variant in sorted(variants_of(bundle), key=lambda found: found[2].order):
        built[arch].append(spelling.variant_text("aMN", variant).replace(" ", ""))
    common = [
        *(
            f'args={{a="{dtype}"}}constants={{M=1,N={n}}}hints={{occupancy=2}}'
            for dtype in ("int32", "float32")
            for n in (1, 2)
        ),
        "constants={a=5,M=1,N=2}hints={occupancy=2}",
    ]
    first = 'args={a="int32"}constants={M=1,N=9}hints={num_ctas=2}'
    assert built == {"sm_80": common, "sm_90": [first, *common]}


def test_rungs_that_come_out_alike_are_built_once(project):
    layouts = [variant.layout for *_, variant in variants_of(project.configure(top="").build())]
    assert layouts == ["packed", "aligned", "contiguous", "strided"]


def test_runtime_in_tile_toml_collapses_included_rows(project):
    project.write(
        "more.toml",
        f"[kernel.'PKG.kernels:k']\nargs.a = 'int32'\nconstants.M = 1\n"
        f"constants.N = {list(range(999))}",
    )
    top = "include = ['more.toml']\nmax-variants = 10"
    [(*_, variant)] = variants_of(
        project.configure("[kernel.k]\nruntime.N = 'int64'", TWO, top=top).build()
    )
    assert variant.params[2].dtype == "int64"


def test_a_huge_plan_is_refused_before_it_is_expanded(project, capfd):
    many = list(range(30_000))
    project.configure(f"[kernel.k]\nconstants = {{ a = {many}, M = {many}, N = [1, 2] }}", TWO)
    message = project.failure(capfd)
    assert "1,800,000,000 variants, and `max-variants` is 100,000" in message
    assert "a (30000) x M (30000) x N (2)" in message


def test_every_arch_that_the_compiler_offers(project):
    offered = find_toolchain().archs
    bundle = project.configure(FILL_TABLE, FILL, archs=", ".join(map(repr, offered))).build()
    assert len(offered) >= 12
    assert [(a, archs_in(bundle.read(v.fatbin))) for _, a, v in variants_of(bundle)] == [
        (a, {a}) for a in offered
    ]


def test_rows_that_come_out_alike_count_once(project, capfd):
    rows = ", ".join(f"{{ constants.N = {n} }}" for n in range(50))
    table = (
        f"[kernel.k]\nargs.a = 'int8[16n]'\nconstants.M = 1\nconfig = [{rows}]\nruntime.N = 'int32'"  # noqa: E501
    )
    assert len([*variants_of(project.configure(table, TWO, top="max-variants = 4").build())]) == 4
    assert "`max-variants` is 3" in project.configure(table, TWO, top="max-variants = 3").failure(
        capfd
    )


def test_a_hint_that_is_none_for_an_arch_takes_the_default(project):
    source = FILL.replace("kernel", "kernel(num_ctas=ct.ByTarget(sm_90=None, default=2))")
    [(*_, variant)] = variants_of(project.configure(kernels=source).build())
    assert variant.hints == (("num_ctas", 2),)
