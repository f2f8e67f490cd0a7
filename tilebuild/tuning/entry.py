"""From what the command's processes reported to the results of `tune`."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from tilebuild.builder.cache import Cache
from tilebuild.builder.children.parallel import run_tasks
from tilebuild.builder.children.processes import Children
from tilebuild.builder.config.settings import Settings
from tilebuild.builder.frontend.messages import Gpu
from tilebuild.builder.project import open_frontend, sources_of
from tilebuild.builder.reporter import Reporter
from tilebuild.bundle.identity import KernelId
from tilebuild.bundle.reader import Bundle
from tilebuild.cutile.model import Rejected
from tilebuild.errors import ConfigError
from tilebuild.pretend.cards import real_card
from tilebuild.spec.tuned import Kept, Result, TunedSearches, TunedVariant
from tilebuild.tuning.agenda import Agenda
from tilebuild.tuning.bench import Bench, LaunchFailed
from tilebuild.tuning.contest import Contest
from tilebuild.tuning.samples import Raced, Sample, Saved
from tilebuild.tuning.workshop import Workshop
from tilebuild.watching.events import Event

_MOST_SEARCHES = 64  # of one kernel and kind, whose timings a run adds to the wheel


@dataclass
class Harvest:
    """It grows as the work goes on, so that a stop loses nothing."""

    results: list[Result] = field(default_factory=list)
    contests: list[Contest] = field(default_factory=list)
    reached: Counter[KernelId] = field(default_factory=Counter)  # variants, by definition
    skipped: Counter[tuple[KernelId, str]] = field(default_factory=Counter)  # with the reason


def samples_in(events: Iterable[Event]) -> dict[str, list[Sample]]:
    """By symbol."""
    found: dict[str, list[Sample]] = {}
    for sample in filter(None, (event.sample() for event in events if isinstance(event, Saved))):
        found.setdefault(sample.symbol, []).append(sample)
    return found


def searches_in(events: Iterable[Event], compiler: str) -> Iterator[TunedSearches]:
    by_kernel: dict[tuple[KernelId, str], dict[str, dict[object, Raced]]] = {}
    for race in (event for event in events if isinstance(event, Raced)):
        kinds = by_kernel.setdefault((race.kernel, race.search.arch), {})
        kinds.setdefault(race.search.kind, {})[race.search.sizes] = race
    for (kernel, arch), kinds in by_kernel.items():
        races = [race for own in kinds.values() for race in own.values()]
        won = frozenset(race.entrants[0] for race in races)
        lost = frozenset(entrant for race in races for entrant in race.entrants) - won
        kept = (race for own in kinds.values() for race in [*own.values()][:_MOST_SEARCHES])
        searches = tuple(sorted(race.search for race in kept))
        yield TunedSearches(kernel, arch, compiler, races[0].fingerprint, searches, won, lost)


@contextmanager
def open_workshop(
    settings: Settings, directory: Path, bundle: Bundle, device: int, jobs: int
) -> Iterator[tuple[Workshop, Bench, Children]]:
    with (
        open_frontend(sources_of(settings, directory), jobs) as (frontend, children),
        closing(Bench(children)) as bench,
    ):
        yield Workshop(bundle, frontend, Gpu(real_card(device)), Cache(), children), bench, children


@dataclass(frozen=True)
class Tuner:
    workshop: Workshop
    bench: Bench
    children: Children
    reporter: Reporter
    may_round: bool
    deadline: float

    def tune(self, agenda: Agenda, threads: int, findings: Harvest) -> None:
        def next_one(_: object) -> tuple[KernelId, str]:
            item = agenda.take()
            return item.kernel, self._one(item.samples, agenda, findings)

        findings.reached.update(item.kernel for item in agenda.all)
        # Two more than the cores, since some wait for the GPU.
        done = run_tasks(self.children, range(len(agenda.all)), next_one, threads + 2)
        with self.reporter.progress(len(agenda.all), "variants tuned") as advance, closing(done):
            for _, (kernel, why) in done:
                findings.skipped.update([(kernel, why)] * bool(why))
                advance(1)

    def _usual(self, agenda: Agenda, kernel: KernelId) -> Kept:
        """The lifted integers of the kernel's launches outside a sweep, the most common first.
        Some, such as a count of multiprocessors, will be the same at other sizes."""
        real = (x for item in agenda.all if item.kernel == kernel for x in item.samples)
        found = Counter(pair for x in real if not x.is_swept for pair in self.workshop.lifted_in(x))
        return tuple(pair for pair, _ in found.most_common() if pair[1].kind == "int")

    def _one(self, samples: Sequence[Sample], agenda: Agenda, findings: Harvest) -> str:
        """Why not, if the variant was not tuned."""
        kernel, symbol, arch = samples[0].kernel.definition, samples[0].symbol, samples[0].arch
        if time.monotonic() > self.deadline:
            return "the time ran out; run `tune` again to go on with them"
        try:
            with self.reporter.working_on(kernel):
                if not (use := self.workshop.use_of(samples[0])):
                    return "the kernel has changed since the build"
                if use.atomics:
                    return "with other hints, blocks that wait for each other's atomics could hang"
                may_round, usual = self.may_round and use.float_sums, self._usual(agenda, kernel)
                contest = Contest(self.workshop, self.bench, samples, may_round, usual)
                contest.run()
        except (LaunchFailed, Rejected, ConfigError) as error:
            return f"it does not run on a copy of its arguments: {error}"
        code = self.workshop.toolchain.version, str(self.workshop.variants[symbol].bytecode)
        findings.results.append(TunedVariant(kernel, arch, symbol, *code, tuple(contest.winners)))
        findings.contests.append(contest)
        agenda.report(kernel, contest.gain)
        return ""
