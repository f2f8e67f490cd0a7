"""The element types that cuTile takes, by cuTile's names."""

# DLPack's (code, bits, lanes).
DLPACK = {
    "bool_": (6, 8, 1),
    **{f"int{bits}": (0, bits, 1) for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": (1, bits, 1) for bits in (8, 16, 32, 64)},
    **{f"float{bits}": (2, bits, 1) for bits in (16, 32, 64)},
    "bfloat16": (4, 16, 1),
    "float8_e4m3fn": (10, 8, 1),
    "float8_e5m2": (12, 8, 1),
    "float8_e8m0fnu": (14, 8, 1),
    "float4_e2m1fn_x2": (17, 4, 2),
}

ARRAY_DTYPES = tuple(DLPACK)
SCALAR_DTYPES = ("bool_", "int32", "int64", "float32")
CONSTANT_DTYPES = (*ARRAY_DTYPES, "tfloat32", "float8_e5m3fnu", "float4_e2m1fn")


def per_16_bytes(dtype: str) -> int:
    """How many elements make 16 bytes."""
    _, bits, lanes = DLPACK[dtype]
    return 128 // (bits * lanes)


def foreign_dtype(value: object) -> str | None:
    """cuTile's name for a dtype object of cuTile, torch, NumPy or ml_dtypes; None for the rest."""
    kind = value if isinstance(value, type) else type(value)
    library = kind.__module__.partition(".")[0]
    if isinstance(value, type):
        name = value.__name__ if library in ("numpy", "ml_dtypes") else ""
    elif library == "torch" and kind.__name__ == "dtype":
        name = str(value).removeprefix("torch.")
    elif library in ("numpy", "cuda", "tilebuild") and "dtype" in kind.__name__.lower():
        name = getattr(value, "name", "") if getattr(value, "isnative", True) else ""
    else:
        return None
    name = "bool_" if name == "bool" else name
    return name if name in CONSTANT_DTYPES else None
