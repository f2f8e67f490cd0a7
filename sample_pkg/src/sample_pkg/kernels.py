"""The kernels. Only the build imports this module; tile.toml says what is built from it."""

import math

import cuda.tile as ct

ZERO, NEG_INF = ct.PaddingMode.ZERO, ct.PaddingMode.NEG_INF
LOG2_E = math.log2(math.e)

# Neighbouring blocks of a matmul walk down this many tile rows, so they share B's tiles in L2.
MATMUL_BAND = 8


@ct.kernel
def combine_kernel(a: ct.Array, b: ct.Array, tile_size: ct.Constant[int]) -> None:
    """b = a + 5 - 0"""
    block = (ct.bid(0),)
    fives = ct.full((tile_size,), 5, a.dtype)
    zeros = ct.zeros((tile_size,), a.dtype)
    ct.store(b, block, ct.load(a, block, (tile_size,)) + fives - zeros)


@ct.kernel
def add(a: ct.Array, b: ct.Array, out: ct.Array, TILE: ct.Constant[int]) -> None:
    block = (ct.bid(0),)
    ct.store(out, block, ct.load(a, block, (TILE,)) + ct.load(b, block, (TILE,)))


# A block reads its row once, and plain loads do that faster than the bulk copy engine (TMA).
def load_row(x: ct.Array, row: int, chunk: int, width: int, padding: ct.PaddingMode) -> ct.Tile:
    tile = ct.load(x, (row, chunk), (1, width), padding_mode=padding, allow_tma=False)
    return tile.astype(ct.float32)


def store_row(out: ct.Array, row: int, chunk: int, tile: ct.Tile) -> None:
    ct.store(out, (row, chunk), tile.astype(out.dtype), allow_tma=False)


@ct.kernel(occupancy=8)
def softmax(x: ct.Array, out: ct.Array, TILE: ct.Constant[int]) -> None:
    """Softmax of rows that fit in one tile; a block takes one row."""
    values = load_row(x, ct.bid(0), 0, TILE, NEG_INF)
    weights = ct.exp(values - ct.max(values))
    store_row(out, ct.bid(0), 0, weights * (1.0 / ct.sum(weights)))


@ct.kernel(occupancy=8)
def softmax_long(x: ct.Array, out: ct.Array, TILE: ct.Constant[int]) -> None:
    """Softmax of rows of any length, in two passes. The blocks share the rows between them."""
    chunks = ct.cdiv(x.shape[1], TILE)
    row = ct.bid(0)
    while row < x.shape[0]:
        # Finite, so that a chunk that is all -inf gives exp(-inf) and not exp(nan).
        peak = ct.full((1, 1), -3e38, ct.float32)
        total = ct.zeros((1, 1), ct.float32)
        for chunk in range(chunks):
            values = load_row(x, row, chunk, TILE, NEG_INF)
            higher = ct.maximum(peak, ct.max(values))
            total = total * ct.exp(peak - higher) + ct.sum(ct.exp(values - higher))
            peak = higher
        scale = ct.ones((1, 1), ct.float32) / total
        for chunk in range(chunks):
            store_row(
                out, row, chunk, ct.exp(load_row(x, row, chunk, TILE, NEG_INF) - peak) * scale
            )
        row += ct.num_blocks(0)


def scale_chunk(values: ct.Tile, weight: ct.Array, chunk: int, scale: ct.Tile) -> ct.Tile:
    gain = ct.load(weight, (chunk,), (values.shape[1],), allow_tma=False)
    return values * scale * gain.astype(ct.float32)


@ct.kernel(occupancy=8)
def rms_norm(
    x: ct.Array, weight: ct.Array, out: ct.Array, eps: float, TILE: ct.Constant[int]
) -> None:
    """RMS norm of rows that fit in one tile; a block takes one row."""
    values = load_row(x, ct.bid(0), 0, TILE, ZERO)
    scale = ct.rsqrt(ct.sum(values * values) / x.shape[1] + eps)
    store_row(out, ct.bid(0), 0, scale_chunk(values, weight, 0, scale))


@ct.kernel(occupancy=8)
def rms_norm_long(
    x: ct.Array, weight: ct.Array, out: ct.Array, eps: float, TILE: ct.Constant[int]
) -> None:
    """RMS norm of rows of any length, in two passes."""
    row, chunks = ct.bid(0), ct.cdiv(x.shape[1], TILE)
    squares = ct.zeros((1, TILE), ct.float32)
    for chunk in range(chunks):
        values = load_row(x, row, chunk, TILE, ZERO)
        squares += values * values
    scale = ct.rsqrt(ct.sum(squares) / x.shape[1] + eps)
    for chunk in range(chunks):
        values = load_row(x, row, chunk, TILE, ZERO)
        store_row(out, row, chunk, scale_chunk(values, weight, chunk, scale))


@ct.kernel
def transpose(x: ct.Array, out: ct.Array, TILE: ct.Constant[int]) -> None:
    columns = ct.cdiv(x.shape[1], TILE)
    i, j = ct.bid(0) // columns, ct.bid(0) % columns
    ct.store(out, (j, i), ct.transpose(ct.load(x, (i, j), (TILE, TILE))))


@ct.kernel
def matmul(
    A: ct.Array,
    B: ct.Array,
    C: ct.Array,
    TM: ct.Constant[int],
    TN: ct.Constant[int],
    TK: ct.Constant[int],
) -> None:
    per_band = MATMUL_BAND * ct.cdiv(C.shape[1], TN)
    top = ct.bid(0) // per_band * MATMUL_BAND
    height = min(MATMUL_BAND, ct.cdiv(C.shape[0], TM) - top)
    within = ct.bid(0) % per_band
    i, j = top + within % height, within // height

    total = ct.zeros((TM, TN), ct.float32)
    for k in range(ct.cdiv(A.shape[1], TK)):
        a = ct.load(A, (i, k), (TM, TK), padding_mode=ZERO)
        b = ct.load(B, (k, j), (TK, TN), padding_mode=ZERO)
        total = ct.mma(a, b, total)
    ct.store(C, (i, j), total.astype(C.dtype))


@ct.kernel(occupancy=2)
def attention(
    Q: ct.Array,
    K: ct.Array,
    V: ct.Array,
    out: ct.Array,
    scale: float,
    D: ct.Constant[int],
    TM: ct.Constant[int],
    TN: ct.Constant[int],
) -> None:
    """Causal attention over (batch, heads, tokens, D) with a running softmax."""
    # Late queries see the most keys, so they start first.
    block = ct.num_blocks(0) - 1 - ct.bid(0)
    head, batch = ct.bid(1), ct.bid(2)
    q = ct.load(Q, (batch, head, block, 0), (1, 1, TM, D), padding_mode=ZERO).reshape((TM, D))
    query = block * TM + ct.arange(TM, dtype=ct.int32)[:, None]
    key = ct.arange(TN, dtype=ct.int32)[None, :]
    scale = scale * LOG2_E

    peak = ct.full((TM, 1), -math.inf, ct.float32)
    total = ct.zeros((TM, 1), ct.float32)
    mixed = ct.zeros((TM, D), ct.float32)
    for j in range(ct.cdiv(min((block + 1) * TM, K.shape[2]), TN)):
        k = ct.load(K, (batch, head, j, 0), (1, 1, TN, D), padding_mode=ZERO).reshape((TN, D))
        scores = ct.mma(q, ct.transpose(k), ct.zeros((TM, TN), ct.float32)) * scale
        scores = ct.where(query >= j * TN + key, scores, -math.inf)
        higher = ct.maximum(peak, ct.max(scores, 1, keepdims=True))
        weights = ct.exp2(scores - higher, flush_to_zero=True)
        decay = ct.exp2(peak - higher, flush_to_zero=True)
        total = total * decay + ct.sum(weights, 1, keepdims=True)
        v = ct.load(V, (batch, head, j, 0), (1, 1, TN, D), padding_mode=ZERO).reshape((TN, D))
        mixed = ct.mma(weights.astype(V.dtype), v, mixed * decay)
        peak = higher
    result = (mixed / total).astype(out.dtype)
    ct.store(out, (batch, head, block, 0), result.reshape((1, 1, TM, D)))
