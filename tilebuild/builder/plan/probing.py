"""Asks the front end about each call before its rungs are chosen."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TypeVar

from tilebuild.builder.children.parallel import run_tasks
from tilebuild.builder.children.processes import Children
from tilebuild.builder.frontend.messages import Probe
from tilebuild.builder.frontend.pool import Frontend
from tilebuild.builder.plan.families import Question
from tilebuild.builder.plan.listing import Listed
from tilebuild.builder.plan.points import Point
from tilebuild.builder.reporter import Reporter
from tilebuild.bundle.constants import Constant, constant_of
from tilebuild.bundle.model import Param, Scalar
from tilebuild.cutile.model import Rejected, Signature, Target, Trace
from tilebuild.spec.rungs import on_rung

T = TypeVar("T")

# The values at which a `runtime` parameter is tried, besides a few that its rows list.
_SAMPLES = {"bool_": (True, False), "float32": (1.0, 0.0, 0.5)}
_INTEGERS = (1, 0, 2, 16)


@dataclass(frozen=True)
class Prober:
    frontend: Frontend
    children: Children
    jobs: int
    bytecode_version: str
    timeout: float
    reporter: Reporter

    def probe(self, kernel: Listed, points: Iterable[Point]) -> dict[Point, Probe]:
        """Returns the front end's answer for each point, keyed by the point without its hints.

        Raises if passing a `runtime` parameter at run time would change the code.
        """

        def ask(point: Point) -> Probe:
            general = Signature("probe", on_rung(point.specs, "strided"))
            samples = [*_samples(kernel, point, general)]
            # The build reports a refusal, with all the other failures.
            return self._ask("probe", kernel, point, general, samples, refused=Probe())

        probes = dict(run_tasks(self.children, {p.unhinted() for p in points}, ask, self.jobs))
        for point, probe in probes.items():
            if probe.flipped_test:
                names = ", ".join(sorted(point.runtime))
                axes = (
                    a for row in kernel.rows for n, a in row.runtime.items() if n in point.runtime
                )
                raise next(axes).place.error(
                    f"{probe.flipped_test} runs at compile time, and gives another result with "
                    f"{names} passed at run time than the JIT gets from a constant. Take the "
                    "parameter that it reads out of `runtime`."
                )
        return probes

    def lift(self, kernel: Listed, questions: Iterable[Question]) -> dict[Question, Trace]:
        """For each call, which of its wanted constants can be passed at run time."""

        def ask(question: Question) -> Trace:
            point, wanted = question
            call = Signature("call", on_rung(point.specs, "strided"))
            refused = Trace(kept=dict.fromkeys(wanted, "the front end refuses this call"))
            return self._ask("lift", kernel, point, call, sorted(wanted), refused=refused)

        return dict(run_tasks(self.children, [*questions], ask, self.jobs))

    def _ask(
        self,
        method: str,
        kernel: Listed,
        point: Point,
        signature: Signature,
        extra: object,
        refused: T,
    ) -> T:
        batch = kernel.info.batch((), point.runtime, signature)
        args = batch, extra, Target(None, self.bytecode_version)
        try:
            answer: T = self.frontend.call(batch.gpu, method, *args, timeout=self.timeout)
        except Rejected:
            return refused
        return answer


def _samples(kernel: Listed, point: Point, general: Signature) -> Iterator[Signature]:
    columns: dict[int, list[Param | None]] = {}
    for position, (name, param) in enumerate(
        zip(kernel.info.parameters, general.params, strict=True)
    ):
        if name in point.runtime and isinstance(param, Scalar) and not param.lifted:
            given = (
                v for row in kernel.rows if name in row.params for v in row.params[name].values
            )
            listed = [*dict.fromkeys(v for v in given if isinstance(v, Constant))][:4]
            columns[position] = [*listed, *map(constant_of, _SAMPLES.get(param.dtype, _INTEGERS))]
    for index in range(max(map(len, columns.values()), default=0)):
        values = {position: column[index % len(column)] for position, column in columns.items()}
        yield Signature("sample", tuple(values.get(i) or p for i, p in enumerate(general.params)))
