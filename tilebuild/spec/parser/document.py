"""Reads a TOML file as people save it, and checks its values with messages that say where."""

import codecs
from collections.abc import Callable, Collection, Hashable
from pathlib import Path
from typing import TypeVar

from tilebuild.errors import ConfigError
from tilebuild.spec.place import Place

T = TypeVar("T", bound=Hashable)

MOST_BYTES = 8 << 20


def read_document(path: Path) -> dict[str, object]:
    return parse_document(read_text(path, MOST_BYTES), Place(str(path)))


def read_text(path: Path, most: int) -> str:
    place = Place(str(path))
    try:
        with path.open("rb") as file:
            data = file.read(most + 1)
    except FileNotFoundError:
        cure = "; `tilebuild init` writes one" if path.name == "tile.toml" else ""
        raise place.error(f"there is no such file{cure}") from None
    except OSError as error:
        raise place.error(f"cannot be read: {error.strerror}") from None
    if len(data) > most:
        raise place.error(f"is larger than {most >> 20} MB; split it, and use `include`")
    utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if utf16 else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise place.error(f"line {line} is not UTF-8; save the file as UTF-8") from None
    return text.replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")


def parse_document(text: str, place: Place) -> dict[str, object]:
    try:
        import tomli
    except ImportError:
        raise ConfigError(f"reading {place.source} needs the extra `tilebuild[build]`") from None
    try:
        return tomli.loads(text)
    except tomli.TOMLDecodeError as error:
        line_text = "".join(text.split("\n")[error.lineno - 1 : error.lineno])
        odd = [f"U+{ord(c):04X}" for c in line_text.partition("#")[0] if not c.isascii()]
        cure = f"\nIt has the character {odd[0]}; use plain quotes and spaces." if odd else ""
        raise place.error(f"is not valid TOML: {error}\n    {line_text[:200]}{cure}") from None
    except (RecursionError, ValueError) as error:
        raise place.error(f"is not valid TOML: {error}") from None


def table(value: object, place: Place, keys: Collection[str] | None = None) -> dict[str, object]:
    if not isinstance(value, dict):
        raise place.expected("a table", value)
    stripped: dict[str, object] = {key.strip(): item for key, item in value.items()}
    if len(stripped) < len(value):
        raise place.error("has a key twice, once with spaces around it; remove one")
    for key in stripped:
        if keys is not None and key not in keys:
            raise place.unknown("key", key, keys)
    return stripped


def axis(value: object, place: Place, parse: Callable[[object, Place], T]) -> tuple[T, ...]:
    """A list of values, or one alone; without repeats."""
    if not isinstance(value, list):
        return (parse(value, place),)
    if not value:
        raise place.error("the list is empty, so nothing would be built; give at least one value")
    return tuple(dict.fromkeys(parse(item, place) for item in value))


def text(value: object, place: Place) -> str:
    if not isinstance(value, str) or not value.strip():
        raise place.expected("a string", value)
    return value.strip()


def flag(value: object, place: Place) -> bool:
    if not isinstance(value, bool):
        raise place.expected("true or false", value)
    return value


def count(value: object, place: Place) -> int:
    if isinstance(value, str) and value.strip().isdecimal() and len(value) < 20:
        value = int(value)
    if type(value) is not int or value < 1:
        raise place.expected("a whole number above zero", value)
    return value


def one_of(what: str, valid: Collection[str]) -> Callable[[object, Place], str]:
    def parse(value: object, place: Place) -> str:
        name = text(value, place).lower()
        if name not in valid:
            raise place.unknown(what, value, valid)
        return name

    return parse
