"""Lets the ranks of a torch.distributed job share what they found, so they run the same points."""

import itertools
import pickle
import sys
import time
from typing import Any, TypeVar

T = TypeVar("T")

_PATIENCE = 120  # seconds for the other ranks to reach the sweep
_sweeps = itertools.count()


def is_one_of_several() -> bool:
    dist = sys.modules.get("torch.distributed")
    return bool(
        dist and dist.is_available() and dist.is_initialized() and dist.get_world_size() > 1
    )


class Ranks:
    """It uses the job's store and no collective, so it cannot disturb those of the step."""

    def __init__(self) -> None:
        self._store: Any = None
        if is_one_of_several():
            dist = sys.modules["torch.distributed"]
            self._rank, self._count = dist.get_rank(), dist.get_world_size()
            whole = dist.distributed_c10d._get_default_store()
            store = dist.PrefixStore(f"tilebuild.sweep{next(_sweeps)}", whole)
            self._store, self._turn = store if self._all_come(store) else None, 0

    def gathered(self, own: T) -> list[T]:
        """Each rank's value, in the same order on all."""
        if self._store is None:
            return [own]
        self._turn += 1
        self._store.set(f"{self._turn}.{self._rank}", pickle.dumps(own))
        found = [self._store.get(f"{self._turn}.{rank}") for rank in range(self._count)]
        # Every rank has come to this turn, so all have read the one before.
        self._store.delete_key(f"{self._turn - 1}.{self._rank}")
        return [*map(pickle.loads, found)]

    def _all_come(self, store: Any) -> bool:
        """A script may sweep on one rank alone. The first rank to decide does so for all."""
        deadline = time.monotonic() + _PATIENCE
        store.add("come", 1)
        while store.add("come", 0) < self._count and time.monotonic() < deadline:
            time.sleep(0.01)
        verdict = "all" if store.add("come", 0) == self._count else "some"
        return bool(store.compare_set("verdict", "", verdict) == b"all")
