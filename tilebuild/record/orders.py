"""What a command tells each process that it watches."""

from typing import NamedTuple

from tilebuild.builder.config.settings import Settings
from tilebuild.pretend.cards import Card
from tilebuild.record.file import Recorded

VARIABLE = "_TILEBUILD_WATCH"  # names the folder that has the pipe and the orders


class Recording(NamedTuple):
    earlier: Recorded
    settings: Settings | None = None  # of the project that includes the file, without its rows
    other_archs: tuple[str, ...] = ()
    all_candidates: bool = False
    last_build: str | None = None  # the location of a bundle to launch from, on a real GPU
    offered: Recorded | None = None  # calls from miss files, to be checked and not launched


class Checking(NamedTuple):
    """For `coverage` and `compare`."""

    package: str
    location: str | None  # of the package's bundle, if that is not the one to be found
    compares: bool = False


class Orders(NamedTuple):
    job: Recording | Checking
    pretend: Card | None = None
    points: int = 1000  # random ones, for a sweep
