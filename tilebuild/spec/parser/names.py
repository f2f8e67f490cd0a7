"""Parses the names of archs, dtypes, hosts and modules, and sizes, however they are spelled."""

import re
from collections.abc import Collection

from tilebuild.bundle.dtypes import CONSTANT_DTYPES
from tilebuild.bundle.model import arch_number
from tilebuild.errors import choices
from tilebuild.spec.keys import USUAL_ARCHS
from tilebuild.spec.parser.document import axis, one_of, text
from tilebuild.spec.place import Place

_DTYPE_ALIASES = {
    **{f"{short}{bits}": f"float{bits}" for short in ("fp", "f") for bits in (16, 32, 64)},
    **{f"i{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"u{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    **{f"{short}e4m3{end}": "float8_e4m3fn" for short in ("", "fp8_") for end in ("", "fn")},
    **{f"{short}e5m2": "float8_e5m2" for short in ("", "fp8_")},
    "bool": "bool_",
    "bf16": "bfloat16",
    "tf32": "tfloat32",
    "half": "float16",
    "float": "float32",
    "double": "float64",
    "int": "int32",
    "long": "int64",
}
_LIBRARY = re.compile(r"^(torch|ct|cuda\.tile|np|numpy|cp|cupy|jnp|ml_dtypes)\.")
_HOSTS = {"x86_64": "x86_64", "amd64": "x86_64", "aarch64": "aarch64", "arm64": "aarch64"}
_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "ki": 2**10, "mi": 2**20, "gi": 2**30}


def arch(value: object, place: Place) -> str:
    spelled = str(value).strip().lower() if type(value) in (str, int, float) else ""
    match = re.fullmatch(r"(?:sm|compute)?[_ -]?([1-9][0-9]?)\.?([0-9])[af]?", spelled)
    if not match:
        raise place.unknown("arch", value, USUAL_ARCHS)
    return f"sm_{match[1]}{match[2]}"


def archs(value: object, place: Place) -> tuple[str, ...]:
    if isinstance(value, str):
        value = [part for part in re.split(r"[,;]|(?<=[0-9af])\s", value) if part.strip()]
    return tuple(sorted(axis(value, place, arch), key=arch_number))


def dtype(value: object, place: Place, valid: Collection[str], also: Collection[str] = ()) -> str:
    """`also` has more names to offer in the message."""
    name = _LIBRARY.sub("", text(value, place).lower())
    name = _DTYPE_ALIASES.get(name, name)
    if name not in valid:
        if name in CONSTANT_DTYPES:
            raise place.error(f"{name} cannot be used here; {choices(name, [*also, *valid])}")
        raise place.unknown("dtype", value, [*also, *valid])
    return name


def host(value: object, place: Place) -> str:
    return _HOSTS[one_of("host CPU", _HOSTS)(value, place)]


def size(value: object, place: Place) -> int:
    match = re.fullmatch(r"([0-9]{1,15}(?:\.[0-9]+)?)\s*([kmg]i?|)b?", str(value).strip().lower())
    if not match:
        raise place.expected('a size such as "200 MB"', value)
    return int(float(match[1]) * _UNITS[match[2]])


def module(value: object, place: Place) -> str:
    name = text(value, place)
    if not all(part.isidentifier() for part in name.split(".")):
        raise place.expected("a name that Python can import, such as my_pkg.kernels", value)
    return name


def qualified(value: object, place: Place) -> str:
    parts = [part.strip() for part in text(value, place).split(":")]
    if len(parts) != 2 or not parts[1]:
        raise place.expected('"module:Name"', value)
    return f"{module(parts[0], place)}:{parts[1]}"
