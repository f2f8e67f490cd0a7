"""A large bundle keeps its fatbins in compressed blocks, which Python and C unpack alike."""

import ctypes
import random

import pytest

import tilebuild
from exported import OK, STRICT, Exported
from projects import FILL_TABLE, REPOSITORY, run
from standin import Array
from tilebuild.builder import storing
from tilebuild.bundle.storage import blocks


@pytest.fixture
def pack(project, monkeypatch):
    project.configure(FILL_TABLE.replace("16", "[16, 32, 64]"), top="").build()
    project.plain = sum(map(len, project.files().values()))
    monkeypatch.setattr(storing, "LEAST_FOR_BLOCKS", 0)
    assert project.build().manifest.format == 4
    return project


@pytest.mark.filterwarnings("ignore:tilebuild")
def test_it_is_smaller_and_launches_from_python_and_c(pack, driver, tmp_path):
    assert sum(map(len, pack.files().values())) < 0.7 * pack.plain
    pack.cli("verify", ".")
    exported = Exported(pack.root, tmp_path)
    for args in (Array(64), 16), (Array(63, offset=1), 64):
        tilebuild.launch(0, (1,), pack.load().fill, args)
        symbol, driver.symbol = driver.symbol, None
        assert exported.call("fill", args) == OK and driver.symbol == symbol


@pytest.mark.parametrize("pattern", ["*.block", "*.jsonz"])
def test_damage_is_found(pack, pattern):
    for file in pack.place.glob(pattern):
        data = file.read_bytes()
        file.write_bytes(data[:20] + bytes([data[20] ^ 1]) + data[21:])
    assert "Traceback" not in pack.cli("verify", ".", status=1)
    assert "BundleError" in pack.python("tilebuild.preload('PKG')", status=1)


def test_the_c_decoder_agrees_with_lzma_and_survives_damage(tmp_path):
    headers = "".join(f"#include <{x}.h>\n" for x in ("stdbool", "stdint", "stdlib", "string"))
    (tmp_path / "unpack.c").write_text(f"""{headers}#define TB_PIECE 1000000000
#include "{REPOSITORY}/tilebuild/export/unpack.c"
bool unpack(const char *in, size_t n, char *out, size_t m) {{ return tb_unpack(&in, n, out, m); }}
""")
    run(
        "cc", "-std=c99", *STRICT, "-O2", "-shared", "-fPIC", "unpack.c", "-o", "u.so", cwd=tmp_path
    )
    unpack, rng = ctypes.CDLL(str(tmp_path / "u.so")).unpack, random.Random(0)
    unpack.argtypes, unpack.restype = [ctypes.c_char_p, ctypes.c_size_t] * 2, ctypes.c_bool
    for _ in range(40):
        pieces = [rng.randbytes(rng.choice([1, 3, 16, 400])) for _ in range(rng.randint(1, 60))]
        data = b"".join(rng.choices(pieces, k=rng.randint(1, 3000)))
        block, stop = blocks.compress(data), rng.randint(1, len(data))
        out = ctypes.create_string_buffer(stop + 8)
        assert unpack(block, len(block), out, stop) and out.raw == data[:stop] + bytes(8)
        unpack(block[:5] + rng.randbytes(len(block)), len(block), out, stop)
        assert out.raw[stop:] == bytes(8)
