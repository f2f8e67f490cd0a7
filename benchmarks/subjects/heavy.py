"""A GEMM and an attention kernel, with tiles that are usual on newer cards and spill on sm_90."""

import math
from typing import Any

import cuda.tile as ct

ROWS, COLUMNS, DEPTH, BAND = 128, 256, 64, 8
QUERIES = KEYS = 128
ZERO = ct.PaddingMode.ZERO


def _gemm(a: Any, b: Any, out: Any) -> None:
    # Neighbouring blocks go down a band of rows, so that they share their tiles in the L2 cache.
    down, across = ct.cdiv(a.shape[0], ROWS), ct.cdiv(b.shape[1], COLUMNS)
    top, inside = ct.bid(0) // (BAND * across) * BAND, ct.bid(0) % (BAND * across)
    height = min(BAND, down - top)
    row, column = top + inside % height, inside // height
    total = ct.zeros((ROWS, COLUMNS), ct.float32)
    for step in range(ct.cdiv(a.shape[1], DEPTH)):
        left = ct.load(a, (row, step), (ROWS, DEPTH), padding_mode=ZERO)
        total = ct.mma(left, ct.load(b, (step, column), (DEPTH, COLUMNS), padding_mode=ZERO), total)
    ct.store(out, (row, column), total.astype(out.dtype))


def _attention(q: Any, k: Any, v: Any, out: Any, scale: float, WIDTH: ct.Constant[int]) -> None:
    """Causal, on arrays of (heads, length, width)."""
    block, head = ct.bid(0), ct.bid(1)
    query = ct.load(q, (head, block, 0), (1, QUERIES, WIDTH)).reshape((QUERIES, WIDTH))
    places = ct.arange(QUERIES, dtype=ct.int32)[:, None] - ct.arange(KEYS, dtype=ct.int32)[None, :]
    peak = ct.full((QUERIES, 1), -math.inf, ct.float32)
    mass, total = ct.zeros((QUERIES, 1), ct.float32), ct.zeros((QUERIES, WIDTH), ct.float32)
    for step in range(block + 1):
        key = ct.load(k, (head, 0, step), (1, WIDTH, KEYS), order=(0, 2, 1), padding_mode=ZERO)
        scores = ct.mma(query, key.reshape((WIDTH, KEYS)), ct.zeros((QUERIES, KEYS), ct.float32))
        if step == block:
            scores = ct.where(places >= 0, scores, -math.inf)
        higher = ct.maximum(peak, ct.max(scores, 1, keepdims=True) * scale)
        weights = ct.exp2(scores * scale - higher, flush_to_zero=True)
        fading = ct.exp2(peak - higher, flush_to_zero=True)
        peak, mass = higher, mass * fading + ct.sum(weights, 1, keepdims=True)
        value = ct.load(v, (head, step, 0), (1, KEYS, WIDTH), padding_mode=ZERO)
        total = ct.mma(weights.astype(v.dtype), value.reshape((KEYS, WIDTH)), total * fading)
    ct.store(out, (head, block, 0), (total / mass).reshape((1, QUERIES, WIDTH)).astype(out.dtype))


gemm, attention = ct.kernel(_gemm), ct.kernel(_attention)


def multiply(stream: Any, a: Any, b: Any, out: Any) -> None:
    blocks = ct.cdiv(a.shape[0], ROWS) * ct.cdiv(b.shape[1], COLUMNS)
    ct.launch(stream, (blocks,), gemm, (a, b, out))


def attend(stream: Any, q: Any, k: Any, v: Any, out: Any) -> None:
    heads, length, width = q.shape
    scale = math.log2(math.e) / math.sqrt(width)
    ct.launch(stream, (ct.cdiv(length, QUERIES), heads), attention, (q, k, v, out, scale, width))
