"""Asks the front end about a kernel's calls."""

from collections.abc import Hashable, Iterator, Sequence, Set
from dataclasses import dataclass

from tilebuild.builder.children.parallel import run_tasks
from tilebuild.builder.children.processes import Children
from tilebuild.builder.frontend.answers import Oracle
from tilebuild.builder.plan.listing import Listed
from tilebuild.builder.plan.planner import Answers, WayOf
from tilebuild.builder.plan.points import Point, Wanted
from tilebuild.builder.reporter import Reporter
from tilebuild.bundle.constants import Constant, constant_of
from tilebuild.bundle.model import Param, Scalar
from tilebuild.cutile.model import Rejected, Signature, Target
from tilebuild.needs.ways import Way, Ways
from tilebuild.spec.rungs import on_rung

# The values at which a `runtime` parameter is tried, besides a few that its rows list.
_SAMPLES = {"bool_": (True, False), "float32": (1.0, 0.0, 0.5)}
_INTEGERS = (1, 0, 2, 16)


@dataclass(frozen=True)
class Prober:
    oracle: Oracle
    children: Children
    jobs: int
    target: Target
    reporter: Reporter

    def answers(self, kernel: Listed, calls: Sequence[Wanted]) -> Answers:
        if not kernel.generalize:
            asked = [call for call in calls if _needs_asking(kernel, call)]
            return Answers({**dict.fromkeys(calls, Way()), **self._ways(kernel, asked, set())})
        notes = enumerate(kernel.info.parameters.values())
        constants = {position for position, note in notes if note.constant}
        ways = self._ways(kernel, calls, constants)
        # Only an integer can make code faster by being known.
        columns = ((i, {call.point.specs[i] for call in calls}) for i in constants)
        lone = {
            i for i, (first, *rest) in columns if not rest and getattr(first, "kind", "") == "int"
        }
        gaining = [call for call in calls if ways[call].trace.used & lone]
        return Answers(ways, self._ways(kernel, gaining, constants - lone))

    def _ways(self, kernel: Listed, calls: Sequence[Wanted], liftable: Set[int]) -> WayOf:
        """Each round asks at once about calls that are likely to take different ways."""
        ways, found, left = Ways(liftable), dict[Wanted, Way](), calls

        def ask(call: Wanted) -> Way:
            return self._ask(kernel, call.point, ways.wanted(call.point.specs))

        while left:
            firsts: dict[Hashable, Wanted] = {}
            for call in left:
                firsts.setdefault(ways.hunch(call.point.specs), call)
            answers = dict(run_tasks(self.children, firsts.values(), ask, self.jobs))
            for call in firsts.values():
                specs = call.point.specs
                found[call] = ways.find(specs) or ways.add(specs, answers[call])
            for call in left:
                if call not in found and (way := ways.find(call.point.specs)):
                    found[call] = way
            left = [call for call in left if call not in found]
        return {call: found[call] for call in calls}

    def _ask(self, kernel: Listed, point: Point, wanted: list[int]) -> Way:
        """Raises if passing a `runtime` parameter at run time would change the code."""
        call, source = Signature("call", on_rung(point.specs, "strided")), kernel.info.source
        try:
            samples = [*_samples(kernel, point, call)]
            line = samples and self.oracle.ask("flipped_test", source, call, samples, self.target)
            way: Way = self.oracle.ask("way", source, call.params, wanted, self.target)
        except Rejected as error:  # the build reports it, with all the other failures
            return Way(refusal=str(error))
        if line:
            axes = (a for row in kernel.rows for n, a in row.runtime.items() if n in point.runtime)
            raise next(axes).place.error(
                f"{line} runs at compile time, and gives another result with "
                f"{', '.join(sorted(point.runtime))} passed at run time than the JIT gets from a "
                "constant. Take the parameter that it reads out of `runtime`."
            )
        return way


def _needs_asking(kernel: Listed, call: Wanted) -> bool:
    """Code that is not plain may ask about the GPU while it is lowered, and the plan must know."""
    point = call.point
    return call.layouts is None or bool(point.runtime) or point.recorded or not kernel.info.plain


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
