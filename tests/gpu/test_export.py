"""A C export computes the same bits as the Python runtime."""

import sys

import pytest

from projects import run

pytestmark = pytest.mark.gpu

IN_PYTHON = """
import sys, torch, sample_pkg, tilebuild
a, b = (
    ((torch.arange(m * n) * step % 17) / 8 - 1).view(m, n).cuda()
    for m, n, step in ((300, 72, 3), (72, 1000, 5))
)
scores = sample_pkg.matmul(a, b)
result, softmax = torch.empty_like(scores), tilebuild.load("sample_pkg").softmax
tilebuild.launch(0, (300,), softmax, (scores, result, 1024))
result = result.cpu()
assert result.numpy().tobytes() == open(sys.argv[1], "rb").read()
torch.testing.assert_close(result, (a @ b).softmax(-1).cpu(), atol=1e-3, rtol=1e-2)
"""


def test_the_cpp_example(cpp_example, tmp_path, torch):
    run(cpp_example, tmp_path / "scores")
    run(sys.executable, "-c", IN_PYTHON, tmp_path / "scores", cwd=tmp_path / "sample/src")
