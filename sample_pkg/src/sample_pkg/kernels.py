"""The kernels. Only the build imports this module; tile.toml says what is built from it."""

import math

import cuda.tile as ct

ZERO = ct.PaddingMode.ZERO
LOG2_E = math.log2(math.e)

# Neighbouring blocks of a matmul walk down this many tile rows, so they share B's tiles in L2.
MATMUL_BAND = 8


@ct.kernel
def combine_kernel(a, b, tile_size: ct.Constant[int]):
    """b = a + 5 - 0"""
    block = (ct.bid(0),)
    fives = ct.full((tile_size,), 5, a.dtype)
    zeros = ct.zeros((tile_size,), a.dtype)
    ct.store(b, block, ct.load(a, block, (tile_size,)) + fives - zeros)


@ct.kernel
def add(a, b, out, TILE: ct.Constant[int]):
    block = (ct.bid(0),)
    ct.store(out, block, ct.load(a, block, (TILE,)) + ct.load(b, block, (TILE,)))


def load_row(x, row, chunk, width, padding):
    return ct.load(x, (row, chunk), (1, width), padding_mode=padding).astype(ct.float32)


@ct.kernel
def softmax(x, out, TILE: ct.Constant[int]):
    """Softmax of rows that fit in one tile; a block takes one row."""
    row = ct.bid(0)
    values = load_row(x, row, 0, TILE, ct.PaddingMode.NEG_INF)
    weights = ct.exp(values - ct.max(values))
    ct.store(out, (row, 0), (weights * (1.0 / ct.sum(weights))).astype(out.dtype))


@ct.kernel
def softmax_long(x, out, TILE: ct.Constant[int]):
    """Softmax of rows of any length, in two passes."""
    row = ct.bid(0)
    chunks = ct.cdiv(x.shape[1], TILE)
    # Finite, so that a chunk that is all -inf gives exp(-inf) and not exp(nan).
    peak = ct.full((1, 1), -3e38, ct.float32)
    total = ct.zeros((1, 1), ct.float32)
    for chunk in range(chunks):
        values = load_row(x, row, chunk, TILE, ct.PaddingMode.NEG_INF)
        higher = ct.maximum(peak, ct.max(values, 1, keepdims=True))
        total = total * ct.exp(peak - higher) + ct.sum(ct.exp(values - higher), 1, keepdims=True)
        peak = higher
    scale = ct.ones((1, 1), ct.float32) / total
    for chunk in range(chunks):
        values = load_row(x, row, chunk, TILE, ct.PaddingMode.NEG_INF)
        ct.store(out, (row, chunk), (ct.exp(values - peak) * scale).astype(out.dtype))


@ct.kernel
def rms_norm(x, weight, out, eps: float, TILE: ct.Constant[int]):
    """RMS norm of rows of any length. The blocks share the rows, however many blocks there are."""
    chunks = ct.cdiv(x.shape[1], TILE)
    row = ct.bid(0)
    while row < x.shape[0]:
        squares = ct.zeros((1, TILE), ct.float32)
        for chunk in range(chunks):
            values = load_row(x, row, chunk, TILE, ZERO)
            squares += values * values
        scale = ct.rsqrt(ct.sum(squares) / x.shape[1] + eps)
        for chunk in range(chunks):
            gain = ct.load(weight, (chunk,), (TILE,)).astype(ct.float32)
            scaled = load_row(x, row, chunk, TILE, ZERO) * scale * gain
            ct.store(out, (row, chunk), scaled.astype(out.dtype))
        row += ct.num_blocks(0)


@ct.kernel
def transpose(x, out, TILE: ct.Constant[int]):
    columns = ct.cdiv(x.shape[1], TILE)
    i, j = ct.bid(0) // columns, ct.bid(0) % columns
    ct.store(out, (j, i), ct.transpose(ct.load(x, (i, j), (TILE, TILE))))


@ct.kernel
def matmul(A, B, C, TM: ct.Constant[int], TN: ct.Constant[int], TK: ct.Constant[int]):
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


@ct.kernel
def attention(
    Q, K, V, out, scale: float, D: ct.Constant[int], TM: ct.Constant[int], TN: ct.Constant[int]
):
    """Causal attention over (batch, heads, tokens, D) with a running softmax; TM >= TN."""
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
