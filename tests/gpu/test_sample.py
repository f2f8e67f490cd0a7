"""sample_pkg against float64 references."""

import runpy

import pytest

from projects import REPOSITORY

pytestmark = [pytest.mark.gpu, pytest.mark.filterwarnings("ignore:tilebuild:RuntimeWarning")]

TOLERANCE = {"float16": 2e-3, "bfloat16": 2e-2, "float32": 2e-5}
MATRICES = [(256, 1024), (37, 1000), (5, 1001), (1, 1), (3, 4097), (2, 50257), (0, 64), (4, 0)]


@pytest.fixture(params=TOLERANCE)
def dtype(request):
    return request.param


@pytest.fixture
def rand(torch, dtype):
    torch.manual_seed(0)
    return lambda *shape: torch.randn(shape, device="cuda", dtype=getattr(torch, dtype))


@pytest.fixture
def check(torch, dtype):
    def check(result, reference):
        scale = reference.abs().max().item() if reference.numel() else 0
        assert str(result.dtype) == f"torch.{dtype}"
        bound = TOLERANCE[dtype]
        torch.testing.assert_close(result.double(), reference, rtol=bound, atol=bound * scale / 2)

    return check


def test_the_example(sample, cupy, capsys):
    runpy.run_path(str(REPOSITORY / "examples/combine.py"))
    assert "a + 5 for all 1024 floats" in capsys.readouterr().out


@pytest.mark.parametrize("shape", [(4096,), (1000, 8), (4097,), (3, 5, 7), (), (0,)])
def test_add(sample, rand, check, shape):
    a, b = rand(*shape), rand(*shape)
    check(sample.add(a, b), a.double() + b.double())


def test_add_on_views(sample, rand, check):
    a, b = rand(2001)[1:], rand(4000)[::2]
    check(sample.add(a, b), a.double() + b.double())


@pytest.mark.parametrize("shape", [*MATRICES, (2, 3, 200)])
def test_softmax(sample, rand, check, shape):
    x = rand(*shape) * 3
    check(sample.softmax(x), x.double().softmax(-1))


@pytest.mark.parametrize("shape", MATRICES)
def test_rms_norm(sample, rand, check, shape):
    x, weight = rand(*shape), rand(shape[1])
    scale = (x.double().square().mean(-1, keepdim=True) + 1e-6).rsqrt()
    check(sample.rms_norm(x, weight), x.double() * scale * weight.double())


@pytest.mark.parametrize("shape", MATRICES)
def test_transpose(torch, sample, rand, shape):
    x = rand(*shape)
    assert torch.equal(sample.transpose(x), x.T)
    assert torch.equal(sample.transpose(x.T), x)


@pytest.mark.parametrize("transposed", ["", "a", "b", "ab"])
@pytest.mark.parametrize(
    ("m", "k", "n"),
    [(512, 256, 384), (1300, 72, 136), (33, 47, 129), (1, 64, 256), (64, 64, 1), (16, 0, 16)],
)
def test_matmul(sample, rand, check, m, k, n, transposed):
    a = rand(k, m).T if "a" in transposed else rand(m, k)
    b = rand(n, k).T if "b" in transposed else rand(k, n)
    check(sample.matmul(a, b), a.double() @ b.double())


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize(
    "shape", [(2, 4, 512, 64), (1, 3, 333, 128), (16, 16, 16, 64), (1, 1, 1, 64)]
)
def test_attention(torch, sample, rand, check, shape):
    batch, heads, tokens, width = shape
    q = rand(*shape)
    k = rand(batch, tokens, heads, width).transpose(1, 2)
    v = rand(batch, 1, tokens, width).expand(shape)
    attend = torch.nn.functional.scaled_dot_product_attention
    check(sample.attention(q, k, v), attend(q.double(), k.double(), v.double(), is_causal=True))


def test_cupy_arrays_on_a_side_stream(sample, cupy):
    with cupy.cuda.Stream(non_blocking=True):
        random = cupy.random.default_rng(0)
        a = random.standard_normal((100, 70), dtype=cupy.float32)
        b = random.standard_normal((70, 33), dtype=cupy.float32)
        exact = a.get().astype("float64") @ b.get().astype("float64")
        assert abs(sample.matmul(a, b).get() - exact).max() < 1e-4
        assert (sample.transpose(a).get() == a.get().T).all()
        assert (sample.combine(a[0]).get() == a[0].get() + 5).all()


@pytest.mark.parametrize("dtype", ["float16"])
@pytest.mark.parametrize("mode", ["default", "reduce-overhead", "graph"])
def test_torch_compile_and_cuda_graphs(torch, sample, rand, mode):
    from sample_pkg import torch_ops as ops

    def block(x, weight, w):
        y = ops.matmul(ops.rms_norm(x, weight), ops.transpose(w))
        heads = y.view(1, 2, -1, 64)
        return ops.softmax(ops.add(ops.attention(heads, heads, heads).view_as(x), x))

    inputs = [rand(96, 128), rand(128), rand(128, 128) / 8]
    if mode == "graph":
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            output = block(*inputs)
    else:
        compiled = torch.compile(block, fullgraph=True, mode=mode)
    for _ in range(4):
        inputs[0].copy_(rand(96, 128))
        if mode == "graph":
            graph.replay()
        else:
            output = compiled(*inputs)
        assert torch.equal(output, block(*inputs))
