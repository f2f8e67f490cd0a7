"""A block is some fatbins of one kernel, which have much in common, as one raw LZMA stream."""

from collections.abc import Iterator, Sequence

SUFFIX = ".block"
# A launch unpacks a block as far as its fatbin. So a larger one saves space, and costs time.
_MOST_BYTES = 3 << 16
# export/unpack.c has the same numbers. GPU instructions take 16 bytes, so positions count.
_SETTINGS = {"dict_size": 1 << 20, "lc": 0, "lp": 4, "pb": 4}


def grouped(fatbins: Sequence[bytes]) -> Iterator[list[bytes]]:
    block: list[bytes] = []
    for fatbin in dict.fromkeys(fatbins):
        if block and sum(map(len, block)) + len(fatbin) > _MOST_BYTES:
            yield block
            block = []
        block.append(fatbin)
    yield from [block] * bool(block)


def compress(data: bytes) -> bytes:
    import lzma

    return lzma.compress(data, lzma.FORMAT_RAW, filters=[{"id": lzma.FILTER_LZMA1, **_SETTINGS}])


def unpacked(block: bytes, start: int, stop: int) -> bytes:
    """Raises ValueError, or ImportError in a Python that was built without lzma."""
    import lzma  # late, since most bundles are small and have no blocks

    reader = lzma.LZMADecompressor(
        lzma.FORMAT_RAW, filters=[{"id": lzma.FILTER_LZMA1, **_SETTINGS}]
    )
    try:
        data = reader.decompress(block, stop)
    except lzma.LZMAError as error:
        raise ValueError(error) from None
    if len(data) != stop:
        raise ValueError("it is shorter than the bundle says")
    return data[start:]
