"""Sets other code against one variant, and decides what wins for which grids."""

import math
import statistics
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from tilebuild.bundle.model import Hints
from tilebuild.comparing.verdicts import EQUAL, NOT_COMPARED, ROUNDING
from tilebuild.cutile.model import Rejected
from tilebuild.spec.tuned import Kept, Winner, constants_in
from tilebuild.tuning.bench import Bench, LaunchFailed
from tilebuild.tuning.samples import Sample, across, spread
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
    usual: Kept = ()  # values to try keeping one at a time
    before: dict[object, float] = field(default_factory=dict)  # microseconds, by a sample's name
    after: dict[object, float] = field(default_factory=dict)
    dropped: list[str] = field(default_factory=list)  # why, for each candidate that failed
    _won: list[tuple[Winner, Code]] = field(default_factory=list)
    _jits: dict[str, Code] = field(default_factory=dict)
    _checked: set[tuple[str, bytes]] = field(default_factory=set)  # files, with a rival's image

    @property
    def winners(self) -> list[Winner]:
        return [winner for winner, _ in self._won]

    @property
    def gain(self) -> float:
        """The share of the variant's time that its winners save."""
        return 1 - statistics.geometric_mean(self.after[x] / self.before[x] for x in self.before)

    def run(self) -> None:
        """Raises LaunchFailed if the variant itself cannot be launched on its samples."""
        built, samples = self.workshop.built(self.samples[0].symbol), spread(self.samples)
        for sample in samples:
            self.before[sample.name] = min(self._times(sample, [built])[0])
        self.after |= self.before
        self._among(built, [*self._with_other_hints(built)], samples)
        bands = (band for sample in self.samples for band in sample.bands)
        singles = ((item,) for item in (*self.usual, *bands))
        # A sweep's sizes are no likelier than any others, so their constants are not worth keeping.
        own = (self.workshop.lifted_in(x) for x in samples if not (x.is_swept or x.cut))
        # A launch prefers code that keeps more, so each of these must beat the winners before it.
        for kept in filter(None, dict.fromkeys([*singles, *own])):
            self._keeping(kept, built)
        for sample in samples:
            if (holder := self._holder(sample, built)) != built:
                old, new = map(statistics.median, self._times(sample, [built, holder]))
                self.before[sample.name], self.after[sample.name] = old, new

    def _holder(self, sample: Sample, built: Code) -> Code:
        """The code that its launch would take, with the winners so far."""
        own = (code for winner, code in reversed(self._won) if sample.call.grid in winner.grids)
        valid = (code for code in own if self.workshop.serves(code, sample))
        return max(valid, key=lambda code: len(constants_in(code.kept)), default=built)

    def _keeping(self, kept: Kept, built: Code) -> None:
        """On the samples that have these values, tries the best code so far with them kept."""
        having = (x for x in self.samples if {*kept} <= {*self.workshop.lifted_in(x), *x.bands})
        held: dict[Code, list[Sample]] = {}
        for sample in spread(having):
            held.setdefault(self._holder(sample, built), []).append(sample)
        for holder, samples in held.items():
            known = {**dict(holder.kept), **dict(kept), **constants_in(holder.kept)}
            if (both := tuple(sorted(known.items()))) == holder.kept:
                continue
            with suppress(Rejected):
                rival = self.workshop.keeping(samples[0], holder.hints, both)
                self._among(holder, [rival], [x for x in samples if self.workshop.serves(rival, x)])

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

    def _among(self, holder: Code, rivals: list[Code], samples: Sequence[Sample]) -> None:
        """Finds each class's winner. One that wins in several is preferred, for a smaller wheel."""
        by_class: dict[int, list[Sample]] = {}
        for sample in sorted(samples, key=lambda sample: sample.size):
            by_class.setdefault(sample.call.grid, []).append(sample)
        gains = self._promising(holder, rivals, by_class)
        while any(gains.values()):
            best = max(gains, key=lambda index: sum(gains[index].values()))
            won: dict[int, list[float]] = {}
            try:
                for grid in gains.pop(best):
                    others = across(samples, grid)
                    if ratios := self._confirmed(holder, rivals[best], by_class[grid], others):
                        won[grid] = ratios
            except (LaunchFailed, Rejected) as error:
                self.dropped.append(str(error))
                continue
            if won:
                mean = round(statistics.geometric_mean(x for own in won.values() for x in own), 3)
                code, grids = rivals[best], tuple(sorted(won))
                self._won.append((Winner(code.hints, code.kept, grids, mean), code))
            gains = {i: {g: x for g, x in own.items() if g not in won} for i, own in gains.items()}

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

    def _confirmed(
        self, holder: Code, rival: Code, samples: Sequence[Sample], others: Iterable[Sample]
    ) -> list[float]:
        """The rival's ratios in a second measurement. Empty if it does not win that, or if the
        holder beats it on one of `others`. Raises if its results differ."""

        def ratio_on(sample: Sample) -> float:
            held, own = map(statistics.median, self._times(sample, [holder, rival], _SECOND_ROUNDS))
            return own / held

        ratios = [*map(ratio_on, samples)]
        if not wins(ratios) or any(wins([1 / ratio_on(sample)]) for sample in others):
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
