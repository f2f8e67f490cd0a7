"""What a recorded process is told about the project."""

from typing import NamedTuple

from tilebuild.builder.config.settings import Settings
from tilebuild.record.file import Recorded


class Terms(NamedTuple):
    earlier: Recorded
    settings: Settings | None = None  # of the project that includes the file, without its rows
    other_archs: tuple[str, ...] = ()
    all_candidates: bool = False
    last_build: str | None = None  # the location of a bundle to launch from, on a real GPU
    offered: Recorded | None = None  # calls from miss files, to be checked and not launched
