"""Common GPU operators for CuPy arrays and PyTorch tensors. They need no compiler."""

from sample_pkg.operators import add, attention, combine, matmul, rms_norm, softmax, transpose

__all__ = ["add", "attention", "combine", "matmul", "rms_norm", "softmax", "transpose"]
