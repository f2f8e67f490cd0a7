"""What `compare` does inside each process of its command."""

from tilebuild.gate.job import Checking
from tilebuild.sweeping import entry as sweeping
from tilebuild.watching.events import Log
from tilebuild.watching.orders import Orders


class Comparing(Checking):
    def start(self, orders: Orders, log: Log) -> None:
        from tilebuild.comparing.entry import Comparer  # it needs NumPy

        self.attach(comparer := Comparer(log, self.package))
        sweeping.guide = comparer.sweep
