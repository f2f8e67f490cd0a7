"""Launch a prebuilt kernel on CuPy arrays. Needs the sample wheel and a GPU; no compiler."""

import cupy as cp

import tilebuild

SIZE, TILE_SIZE = 1024, 256

kernels = tilebuild.load("sample_pkg")
a = cp.arange(SIZE, dtype=cp.float32)
b = cp.empty_like(a)
stream = cp.cuda.get_current_stream()

tilebuild.launch(stream, (SIZE // TILE_SIZE,), kernels.combine_kernel, (a, b, TILE_SIZE))

if b.tolist() != [value + 5 for value in a.tolist()]:
    raise SystemExit(f"wrong result: {b}")
print(f"combine_kernel gave a + 5 for all {SIZE} floats: {b[:4]} ... {b[-1]}")
