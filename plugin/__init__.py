"""The setuptools hook. Every setuptools build runs it, so without tile.toml it does nothing."""

import os
from typing import Any


def install(distribution: Any) -> None:
    if not os.path.isfile("tile.toml"):
        return
    parse_config_files = distribution.parse_config_files

    # The hook fires before pyproject.toml is read, and the cmdclass in that file would replace
    # commands that were set now.
    def parse_then_attach(*args: Any, **keywords: Any) -> None:
        from .commands import attach

        parse_config_files(*args, **keywords)
        attach(distribution)

    distribution.parse_config_files = parse_then_attach
