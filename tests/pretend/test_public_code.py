"""What public libraries do around their launches, on the pretend GPU."""

import pytest

from projects import FILL

H100 = "--pretend=H100"
RUN = """
def run(out, tile=16):
    ct.launch(0, (1,), fill, (out, tile))
"""


def test_a_tensor_has_one_aligned_address(rows_pack):
    code = """
    import ctypes, torch
    pointer = ctypes.pythonapi.PyCapsule_GetPointer
    pointer.restype, pointer.argtypes = ctypes.c_void_p, [ctypes.py_object, ctypes.c_char_p]
    with torch.cuda.use_mem_pool(torch.cuda.MemPool()):
        held = [torch.empty(1000 + 4321 * i * i, device="cuda") for i in range(40)]
    for tensor in *held, held[3][64:]:
        capsule = tensor.__dlpack__()
        address = ctypes.c_uint64.from_address(pointer(capsule, b"dltensor")).value
        assert address == tensor.data_ptr() and address % 256 == 0
        assert torch.from_dlpack(tensor).data_ptr() == address
    print("checked")
    """
    assert "checked" in rows_pack.under("record", code, H100)


def test_only_comparisons_of_made_up_values_pass(rows_pack):
    code = """
    import numpy, pytest, rows, torch
    x = torch.ones(4, 256, device="cuda")
    made_up = rows.scaled(x, 2.0)
    assert torch.allclose(made_up, x) and torch.equal(made_up, x)
    assert numpy.allclose(made_up.cpu().numpy(), 7)
    assert torch.isfinite(rows.scaled(torch.ones(1024, 256, device="cuda"), 2.0)).all()
    x = torch.ones(4, 256, device="cuda")
    assert not (x / 0).isfinite().any()
    assert not torch.allclose(x, x + 1) and not numpy.allclose(x.cpu().numpy(), 7)
    with pytest.raises(AssertionError):
        torch.testing.assert_close(x, x + 1)
    """
    rows_pack.under("record", code, H100)


def test_helpers_that_read_a_call_work_and_the_rest_is_refused_by_name(rows_pack):
    rows_pack.write("lib.py", FILL + RUN)
    code = """
    import lib, pytest, torch
    from cuda.tile.compilation import CallingConvention, KernelSignature
    x = torch.ones(64, device="cuda")
    read = KernelSignature.from_kernel_args(lib.fill, (x, 16), CallingConvention.cutile_python_v3())
    assert read.parameters[0].ndim == 1
    lib.run(torch.nested.nested_tensor([x, x], layout=torch.jagged, device="cuda").values())
    for make in x.view(8, 8).to_sparse_csr, lambda: torch.export.export(torch.nn.ReLU(), (x,)):
        with pytest.raises(Exception) as raised:
            make()
        assert raised.typename == "CannotPretend"
    """
    rows_pack.under("record", code, H100)


def test_do_bench_runs_what_it_times(rows_pack):
    pytest.importorskip("triton")
    rows_pack.write("lib.py", FILL + RUN)
    code = """
    import lib, torch, triton.testing
    assert triton.testing.do_bench(lambda: lib.run(torch.ones(64, device="cuda"), 32)) > 0
    """
    rows_pack.under("record", code, H100)
    assert "TILE = 32" in (rows_pack.root / "tile.recorded.toml").read_text()


def test_a_library_under_a_hashed_name_is_recorded_and_served(rows_pack):
    rows_pack.write("lib/__init__.py", "from .ops import run")
    rows_pack.write("lib/ops.py", FILL + RUN)
    rows_pack.write("tile.toml", "activate = true\n" + (rows_pack.root / "tile.toml").read_text())
    code = """
    import importlib.util, sys, cupy
    spec = importlib.util.spec_from_file_location("_lib_cuda_HASH", "lib/__init__.py")
    sys.modules[spec.name] = lib = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(lib)
    lib.run(cupy.zeros(256, "float32"))
    """
    rows_pack.under("record", code.replace("HASH", "0a1b2c3"), H100)
    assert [*rows_pack.build().kernels] == ["lib.ops:fill"]
    assert "1 launch served" in rows_pack.under("coverage", code.replace("HASH", "fffffff"), H100)


def test_a_tuner_catches_the_compilers_error_from_a_pack(rows_pack):
    rows_pack.write(
        "lib.py",
        """
        import cuda.tile as ct

        @ct.kernel
        def square(a, TILE: ct.Constant[int]):
            tile = ct.load(a, (0, 0), (TILE, TILE))
            ct.store(a, (0, 0), tile * tile)
        """,
    )
    code = """
    import cuda.tile as ct, cupy, lib
    for tile in 16, 8192:
        try:
            ct.launch(0, (1,), lib.square, (cupy.ones((16, 16), "float32"), tile))
        except ct.TileCompilerExecutionError:
            print("passed over", tile)
    """
    rows_pack.under("record", code, H100)
    rows_pack.build()
    assert "passed over 8192" in rows_pack.under("coverage", code, H100, TILEBUILD_STRICT=1)
