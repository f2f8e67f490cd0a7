"""The host functions: check shapes, make the result, launch on the current stream."""

import math
from functools import cache
from typing import Any

import tilebuild
from sample_pkg.arrays import Array, device_of, empty, packed, stream_of

kernels = tilebuild.load("sample_pkg")


def combine(a: Array, tile_size: int = 256) -> Array:
    """a + 5, for a vector."""
    out = empty(a, a.shape)
    _launch(kernels.combine_kernel, (_tiles(len(a), tile_size),), a, out, tile_size)
    return out


def add(a: Array, b: Array) -> Array:
    _require(a.shape == b.shape, "add needs equal shapes", a, b)
    out, tile = empty(a, a.shape), _sizes(kernels.add, a)[0]["TILE"]
    flat = [array.reshape(-1) for array in (a, b, out)]
    _launch(kernels.add, (_tiles(len(flat[0]), tile),), *flat, tile)
    return out


def softmax(x: Array) -> Array:
    """Over the last axis."""
    out, rows = empty(x, x.shape), _rows(x)
    kernel, tile = _for_rows(x, kernels.softmax, kernels.softmax_long)
    _launch(kernel, (len(rows),), rows, _rows(out), tile)
    return out


def rms_norm(x: Array, weight: Array, eps: float = 1e-6) -> Array:
    """x / sqrt(mean(x ** 2) + eps) * weight, over the last axis."""
    _require(weight.shape == x.shape[-1:], "rms_norm needs a weight for each column", x, weight)
    out, rows = empty(x, x.shape), _rows(x)
    kernel, tile = _for_rows(x, kernels.rms_norm, kernels.rms_norm_long)
    _launch(kernel, (len(rows),), rows, weight, _rows(out), float(eps), tile)
    return out


def transpose(x: Array) -> Array:
    """A transposed copy of a matrix."""
    _require(x.ndim == 2, "transpose needs a matrix", x)
    rows, columns = x.shape
    out, tile = empty(x, (columns, rows)), _sizes(kernels.transpose, x)[0]["TILE"]
    _launch(kernels.transpose, (_tiles(rows, tile) * _tiles(columns, tile),), x, out, tile)
    return out


def matmul(a: Array, b: Array) -> Array:
    """a @ b, summed in float32. `b` may be a transposed view."""
    fits = a.ndim == b.ndim == 2 and a.shape[1] == b.shape[0]
    _require(fits, "matmul needs (M, K) and (K, N)", a, b)
    out = empty(a, (a.shape[0], b.shape[1]))
    # Only the last row of tile.toml has float32, whose tiles take twice the shared memory.
    size = _sizes(kernels.matmul, a)[-1 if a.itemsize == 4 else 0]
    grid = (_tiles(a.shape[0], size["TM"]) * _tiles(b.shape[1], size["TN"]),)
    _launch(kernels.matmul, grid, a, b, out, size["TM"], size["TN"], size["TK"])
    return out


def attention(q: Array, k: Array, v: Array, scale: float | None = None) -> Array:
    """Causal self-attention over (batch, heads, tokens, 64 or 128), in float16 or bfloat16."""
    fits = q.ndim == 4 and q.shape == k.shape == v.shape and q.shape[3] in (64, 128)
    _require(fits, "attention needs three arrays of (batch, heads, tokens, 64 or 128)", q, k, v)
    batch, heads, tokens, width = q.shape
    size = next(size for size in _sizes(kernels.attention, q) if size["D"] == width)
    out, scale = empty(q, q.shape), float(width**-0.5 if scale is None else scale)
    grid = (_tiles(tokens, size["TM"]), heads, batch)
    _launch(
        kernels.attention, grid, *map(packed, (q, k, v)), out, scale, width, size["TM"], size["TN"]
    )
    return out


def _launch(kernel: tilebuild.Kernel, grid: tuple[int, ...], *args: Any) -> None:
    tilebuild.launch(stream_of(args[0]), grid, kernel, args)


def _sizes(kernel: tilebuild.Kernel, array: Array) -> list[dict[str, Any]]:
    """The constants that tile.toml gives the kernel on the array's GPU."""
    return _sizes_on(kernel, device_of(array))


@cache
def _sizes_on(kernel: tilebuild.Kernel, device: int) -> list[dict[str, Any]]:
    if device < 0:
        raise ValueError("the tensor is not on a GPU")
    return [config.constants for config in kernel.configs(device)]


def _for_rows(
    x: Array, short: tilebuild.Kernel, long: tilebuild.Kernel
) -> tuple[tilebuild.Kernel, int]:
    """The kernel with the smallest tile that holds a row, or else the one that loops."""
    fitting = [size["TILE"] for size in _sizes(short, x) if size["TILE"] >= x.shape[-1]]
    return (short, min(fitting)) if fitting else (long, _sizes(long, x)[0]["TILE"])


def _rows(x: Array) -> Array:
    return x.reshape(math.prod(x.shape[:-1]), x.shape[-1])


def _tiles(extent: int, tile: int) -> int:
    return -(-extent // tile)


def _require(condition: bool, need: str, *arrays: Array) -> None:
    if not condition:
        raise ValueError(f"{need}, and got {', '.join(str(tuple(a.shape)) for a in arrays)}")
