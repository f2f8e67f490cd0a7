"""Where in the input a value stands, for messages."""

from collections.abc import Collection
from typing import NamedTuple

from tilebuild.errors import ConfigError, choices
from tilebuild.spec.toml import toml_key, toml_value


class Place(NamedTuple):
    """A file, an option or an environment variable, and a key in it."""

    source: str = ""
    key: str = ""

    def __truediv__(self, step: str | int) -> "Place":
        if isinstance(step, int):
            return Place(self.source, f"{self.key}[{step}]")
        return Place(self.source, f"{self.key}.{toml_key(step)}".removeprefix("."))

    def error(self, problem: str) -> ConfigError:
        return ConfigError(": ".join(filter(None, (self.source, self.key, problem))))

    def unknown(self, what: str, given: object, valid: Collection[str]) -> ConfigError:
        return self.error(f"unknown {what} {shown(given)}; {choices(given, valid)}")

    def expected(self, what: str, given: object) -> ConfigError:
        return self.error(f"expected {what}, not {shown(given)}")


def shown(value: object) -> str:
    text = toml_value(value)
    return text if len(text) <= 80 else text[:77] + "..."
