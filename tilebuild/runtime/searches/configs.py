"""Reads the configs of a search, which may be objects of any kind."""

import re
from collections.abc import Mapping
from typing import Any

from tilebuild.bundle.constants import constant_of, field_names

_DEEPEST = 4


def fields_of(config: Any, path: str = "") -> dict[str, Any]:
    """Its plain values, by a dotted path."""
    if constant_of(config) or callable(config) or path.count(".") >= _DEEPEST:
        return {path or "value": config}
    if isinstance(config, Mapping):
        items = dict(config)
    elif isinstance(config, tuple | list):
        items = dict(zip(getattr(config, "_fields", range(len(config))), config, strict=True))
    elif hasattr(config, "__dataclass_fields__"):
        items = {name: getattr(config, name) for name in field_names(type(config))}
    else:
        items = getattr(config, "__dict__", None) or {
            "value": re.sub(" at 0x\\w+", "", repr(config))
        }
    inner = (fields_of(item, f"{path}.{key}" if path else str(key)) for key, item in items.items())
    return {key: value for found in inner for key, value in found.items()}


def text_of(config: Any) -> str:
    """The same in every process, for equal configs."""

    def text(value: Any) -> str:
        constant = constant_of(value)
        return constant.text if constant else getattr(value, "__qualname__", type(value).__name__)

    return " ".join(f"{key}={text(value)}" for key, value in sorted(fields_of(config).items()))
