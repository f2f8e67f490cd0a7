"""Runs at the start of a watched process."""

import os
import pickle

from tilebuild.watching import events, pipe
from tilebuild.watching.orders import VARIABLE, Orders


def start() -> None:
    folder, logged = os.environ.get(VARIABLE, ""), set()
    try:
        with open(os.path.join(folder, "orders"), "rb") as file:
            orders: Orders = pickle.load(file)
    except FileNotFoundError:  # this process has outlived the command
        return

    def log(event: events.Event) -> None:
        # Named tuples of different classes can be equal.
        if (type(event), event) not in logged:
            pipe.send(os.path.join(folder, "events"), event)
            logged.add((type(event), event))

    if orders.pretend:
        from tilebuild.pretend.setup import install

        machine = install(orders.pretend)
        machine.on_read = lambda line, is_shape: log(events.ReadUnknown(line, is_shape))
        machine.on_refusal = lambda message: log(events.Notice(message))
    orders.job.start(orders, log)
    if orders.slots:
        from tilebuild.watching.sharing import share

        share(orders.slots, log)
