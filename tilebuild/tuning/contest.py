"""Sets other code against one variant, and decides what wins for which grids."""

import math
import statistics
from collections.abc import Iterator, Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass, field

from tilebuild.bundle.constants import Constant
from tilebuild.bundle.model import Hints
from tilebuild.comparing.verdicts import EQUAL, NOT_COMPARED, ROUNDING
from tilebuild.cutile.model import Rejected
from tilebuild.spec.tuned import Kept, Winner
from tilebuild.tuning.bench import Bench, LaunchFailed
from tilebuild.tuning.samples import Sample
from tilebuild.tuning.workshop import Code, Workshop

# Worker warps and occupancy. None leaves one to the compiler.
_SETTINGS = (None, None), (None, 2), (None, 4), (None, 8), (8, None), (8, 2), (16, None), (2, 16)
_NAMES = "num_worker_warps", "occupancy"
# Two runs of one kernel can differ by several percent, and the best of many flatters.
_GAIN, _LOSS = 0.97, 1.015
_FIRST_ROUNDS, _SECOND_ROUNDS = 3, 9


def rivals_of(hints: Hints) -> list[Hints]:
    rest = [pair for pair in hints if pair[0] not in _NAMES]
    own = ([(n, x) for n, x in zip(_NAMES, pair, strict=True) if x] for pair in _SETTINGS)
    return [*dict.fromkeys([hints, *(tuple(sorted(rest + pairs)) for pairs in own)])]


def wins(ratios: Sequence[float]) -> bool:
    """Given its time over the variant's, for each sample of one class."""
    return statistics.geometric_mean(ratios) <= _GAIN and max(ratios) <= _LOSS


@dataclass
class Contest:
    workshop: Workshop
    bench: Bench
    samples: Sequence[Sample]  # of one variant
    may_round: bool
    steady: Set[tuple[int, Constant]] = frozenset()  # what all real launches of its kernel had
    winners: list[Winner] = field(default_factory=list)
    before: dict[object, float] = field(default_factory=dict)  # microseconds, by a sample's name
    after: dict[object, float] = field(default_factory=dict)
    dropped: list[str] = field(default_factory=list)  # why, for each candidate that failed
    _jits: dict[str, Code] = field(default_factory=dict)
    _checked: set[tuple[str, bytes]] = field(default_factory=set)  # files, with a rival's image

    @property
    def gain(self) -> float:
        """The share of the variant's time that its winners save."""
        return 1 - statistics.geometric_mean(self.after[x] / self.before[x] for x in self.before)

    def run(self) -> None:
        """Raises LaunchFailed if the variant itself cannot be launched on its samples."""
        built = self.workshop.built(self.samples[0].symbol)
        for sample in self.samples:
            self.before[sample.name] = self.after[sample.name] = min(
                self._times(sample, [built])[0]
            )
        holders = self._among(built, [*self._with_other_hints(built)], self.samples)
        # A sweep's sizes are no likelier than any others, so their constants are not worth keeping.
        real = (sample for sample in self.samples if not (sample.is_swept or sample.is_cut))
        own = (self.workshop.lifted_in(sample) for sample in real)
        usual = (
            tuple(pair for pair in self.workshop.lifted_in(sample) if pair in self.steady)
            for sample in self.samples
        )
        # The more are kept, the earlier a launch takes the code, so it must beat all before it.
        for kept in sorted(filter(None, dict.fromkeys([*usual, *own])), key=len):
            won = self._keeping(kept, holders, built)
            holders |= won if self.steady >= {*kept} else {}

    def _keeping(self, kept: Kept, holders: Mapping[int, Code], built: Code) -> dict[int, Code]:
        """Sets each class's holder against the same with these constants."""
        won: dict[int, Code] = {}
        having = [x for x in self.samples if {*kept} <= {*self.workshop.lifted_in(x)}]
        for holder in dict.fromkeys(holders.get(sample.call.grid, built) for sample in having):
            samples = [x for x in having if holders.get(x.call.grid, built) == holder]
            with suppress(Rejected):
                rival = self.workshop.keeping(samples[0], holder.hints, kept)
                served = (
                    x for x in samples if all(self.workshop.serves(c, x) for c in (holder, rival))
                )
                won |= self._among(holder, [rival], [*served])
        return won

    def _with_other_hints(self, built: Code) -> Iterator[Code]:
        images = {built.image}
        for hints in (hints for hints in rivals_of(built.variant.hints) if hints != built.hints):
            try:
                code = self.workshop.with_hints(self.samples[0], hints)
            except Rejected:
                self.dropped.append("it did not compile")
                continue
            yield from [code] * (code.image not in images)
            images.add(code.image)

    def _among(
        self, holder: Code, rivals: list[Code], samples: Sequence[Sample]
    ) -> dict[int, Code]:
        """The winner of each class. One that wins in several is preferred, for a smaller wheel."""
        by_class: dict[int, list[Sample]] = {}
        for sample in sorted(samples, key=lambda sample: sample.size):
            by_class.setdefault(sample.call.grid, []).append(sample)
        gains, holders = self._promising(holder, rivals, by_class), dict[int, Code]()
        while any(gains.values()):
            best = max(gains, key=lambda index: sum(gains[index].values()))
            won: dict[int, list[float]] = {}
            try:
                for grid in gains.pop(best):
                    if ratios := self._confirmed(holder, rivals[best], by_class[grid]):
                        won[grid] = ratios
            except (LaunchFailed, Rejected) as error:
                self.dropped.append(str(error))
                continue
            for grid, ratios in won.items():
                holders[grid] = rivals[best]
                for sample, ratio in zip(by_class[grid], ratios, strict=True):
                    self.after[sample.name] *= ratio
            if won:
                mean = round(statistics.geometric_mean(x for own in won.values() for x in own), 3)
                code = rivals[best]
                self.winners.append(Winner(code.hints, code.kept, tuple(sorted(won)), mean))
            gains = {i: {g: x for g, x in own.items() if g not in won} for i, own in gains.items()}
        return holders

    def _promising(
        self, holder: Code, rivals: list[Code], by_class: Mapping[int, Sequence[Sample]]
    ) -> dict[int, dict[int, float]]:
        """By the index of a rival, its gain in each class in which a first measurement has one."""
        gains: dict[int, dict[int, float]] = {index: {} for index in range(len(rivals))}
        for grid, samples in by_class.items():
            columns = [self._ratios(sample, holder, rivals, gains) for sample in samples]
            for index in gains:
                if wins(ratios := [column[index] for column in columns]):
                    gains[index][grid] = -math.log(statistics.geometric_mean(ratios))
        return gains

    def _ratios(
        self, sample: Sample, holder: Code, rivals: list[Code], alive: dict[int, dict[int, float]]
    ) -> dict[int, float]:
        """A rival that hangs or faults is taken out of `alive`."""

        def together(indices: list[int]) -> dict[int, float]:
            first, *rest = map(min, self._times(sample, [holder, *(rivals[i] for i in indices)]))
            return {index: time / first for index, time in zip(indices, rest, strict=True)}

        with suppress(LaunchFailed):
            return together([*alive])
        ratios: dict[int, float] = {}
        for index in [*alive]:
            try:
                ratios |= together([index])
            except LaunchFailed as error:
                self.dropped.append(str(error))
                del alive[index]
        return ratios

    def _confirmed(self, holder: Code, rival: Code, samples: Sequence[Sample]) -> list[float]:
        """Its ratios in a second measurement, if it wins that too. Raises if its results differ."""
        pairs = (self._times(sample, [holder, rival], _SECOND_ROUNDS) for sample in samples)
        ratios = [statistics.median(own) / statistics.median(held) for held, own in pairs]
        if not wins(ratios):
            return []
        for sample in (x for x in samples if (x.file, rival.image) not in self._checked):
            if sample.file not in self._jits:
                self._jits[sample.file] = self.workshop.as_the_jit(sample)
            both = (self.workshop.launch_of(x, sample) for x in (rival, self._jits[sample.file]))
            verdict = self.bench.verdict(sample, next(both), next(both), self.may_round)
            if verdict == NOT_COMPARED:
                raise Rejected("its results could not be checked on the launch that was copied")
            if verdict not in (EQUAL, ROUNDING):
                raise Rejected("its results were not the JIT's")
            self._checked.add((sample.file, rival.image))
        return ratios

    def _times(
        self, sample: Sample, codes: Sequence[Code], rounds: int = _FIRST_ROUNDS
    ) -> list[list[float]]:
        return self.bench.time(sample, [self.workshop.launch_of(x, sample) for x in codes], rounds)
