"""Finds a kernel by its name in a watched process, as a build would."""

import importlib
from functools import cache
from typing import Any

from tilebuild.bundle.identity import KernelId
from tilebuild.errors import ConfigError
from tilebuild.spec.parser import values
from tilebuild.spec.parser.document import parse_document, table
from tilebuild.spec.place import Place


def installed_kernel(name: KernelId, factory: Any) -> Any:
    """Raises ConfigError."""
    from tilebuild.builder.frontend.messages import Recipe

    return _catalog(name.module).kernel(Recipe(name, factory))


def installed_by_name(name: KernelId) -> Any:
    """For a kernel of a bundle, whose name spells its factory's arguments. Raises ConfigError."""
    return installed_kernel(name.definition, factory_arguments(name))


def why_gone(name: KernelId) -> str | None:
    """None if the library has that name, or if its module cannot be imported here."""
    from tilebuild.builder.frontend import definitions

    try:
        importlib.import_module(name.module)
    except Exception as error:
        lacked = error.name if isinstance(error, ModuleNotFoundError) else None
        return (
            f"there is no module {lacked}" if f"{name.module}.".startswith(f"{lacked}.") else None
        )
    try:
        if name not in _catalog(name.module).names():
            definitions.lookup(name)
    except ConfigError:
        return f"{name.module} has no {name.name} any more"
    return None


def factory_arguments(name: KernelId) -> tuple[tuple[str, Any], ...] | None:
    """As its name spells them."""
    if name.arguments is None:
        return None
    given = table(parse_document(f"x = {{ {name.arguments} }}", Place(name))["x"], Place(name))
    return tuple((key, values.factory_argument(value, Place(name))) for key, value in given.items())


@cache
def _catalog(module: str) -> Any:
    from tilebuild.builder.frontend import discovery, importing

    importing.import_module(module)
    return discovery.Catalog([module])
