"""Gathers what the processes of one recording have reported."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from tilebuild.pretend.cards import Card
from tilebuild.record import saving
from tilebuild.record.events import (
    InPlace,
    Launched,
    NotRecorded,
    RanOn,
    Requires,
    Searched,
    Served,
    Unbounded,
    Unfit,
)
from tilebuild.record.file import Recorded
from tilebuild.watching.events import Event
from tilebuild.watching.sweeps import Swept, sweeps_in


class Run:
    def __init__(self, other_archs: Sequence[str], package: str | None) -> None:
        """`package` is the project's own, which it does not require."""
        self._other_archs, self._own = other_archs, (package or "").partition(".")[0]
        self.calls, self.launches, self.is_served = Recorded(), list[Launched](), False
        self.requires, self.left_out = set[Requires](), set[NotRecorded]()
        self.unfit, self.sweeps = set[Unfit](), list[Swept]()

    @property
    def has_failed(self) -> bool:
        return any(sweep.failure for sweep in self.sweeps)

    def add(self, events: Sequence[Event], card: Card | None) -> None:
        self.sweeps += sweeps_in(events)
        endless = {event.kernel for event in events if isinstance(event, Unbounded)}
        for event in _first_of_each_need(saving.screened(events)):
            if isinstance(event, Launched) and event.is_swept and event.kernel in endless:
                continue
            if isinstance(event, Launched | Served):
                self.calls.swept.update([event.kernel] * event.is_swept)
                self.calls.cards.update([card.key] if card else [])
            match event:
                case Launched():
                    self.calls.add(event.kernel, event.call, [event.arch, *self._other_archs])
                    self.launches.append(event)
                case Served():
                    self.is_served = True
                case InPlace():
                    self.calls.aliases.add(event)
                case Searched():
                    self.calls.add_search(event.kernel, event.search)
                case RanOn():
                    self.calls.cards.add(event.card)
                case Requires(name, version, module) if not module or module != self._own:
                    self.requires.add(event)
                    self.calls.versions.update({name: version} if version else {})
                case NotRecorded():
                    self.left_out.add(event)
                case Unfit():
                    self.unfit.add(event)

    def notes(self) -> Iterator[str]:
        yield from (f"not recorded: {kernel}: {why}" for kernel, why in sorted(self.left_out))
        for (kernel, why), count in sorted(Counter((x.kernel, x.why) for x in self.unfit).items()):
            yield f"dropped {count} of the recorded calls of {kernel}, which no longer fit: {why}"
        for name, group in sorted(self.calls.aliases):
            yield (
                f"{name} got the same memory as {' and '.join(group)}, and its threads could "
                "race. The recording asks for code that is safe, with `may-alias`."
            )
        yield from (sweep.summary for sweep in self.sweeps)
        yield from (f"error: {sweep.failure}" for sweep in self.sweeps if sweep.failure)


def _first_of_each_need(events: Iterable[Event]) -> Iterator[Event]:
    """In the script's order, however its sweeps were shared among processes. A launch needs no row
    if an earlier sweep found its need."""
    found = set[tuple[bytes, bool]]()  # is it a mere candidate?
    for event in sorted(events, key=lambda event: getattr(event, "turn", 0)):
        if isinstance(event, Launched) and event.need:
            if {(event.need, False), (event.need, event.call.candidate)} & found:
                event = Served(event.kernel, event.is_swept)
            elif event.is_swept:
                found.add((event.need, event.call.candidate))
        yield event
