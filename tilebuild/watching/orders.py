"""What a command tells each process that it watches."""

from typing import NamedTuple, Protocol

from tilebuild.pretend.cards import Card
from tilebuild.watching.events import Log

VARIABLE = "_TILEBUILD_WATCH"  # names the folder that has the pipe and the orders


class Job(Protocol):
    def environment(self, scratch: str) -> dict[str, str]:
        """More variables for the command. `scratch` is a folder that lasts as long as it runs."""

    def start(self, orders: "Orders", log: Log) -> None:
        """Runs in each watched process, before any of the command's own code."""


class Orders(NamedTuple):
    job: Job
    pretend: Card | None = None
    points: int = 1000  # random ones, for a sweep
    slots: tuple[str, ...] = ()  # with these, each sweep gets a process of its own; see `sharing`
