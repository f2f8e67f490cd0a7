"""A kernel's IR for one call, parted into what depends only on constants and the rest."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from cuda.tile import _compile

from tilebuild.bundle.model import Param
from tilebuild.cutile import kernels, loops, static
from tilebuild.cutile.lifting.intervals import FOLDABLE, Inexact, Interval, Known, evaluate
from tilebuild.cutile.lowering import front_end, translate
from tilebuild.cutile.model import Signature, Target
from tilebuild.cutile.patching import wrapped
from tilebuild.cutile.signatures import lifted_in_ir


class Trace:
    """Raises Rejected as the front end does, and Inexact if a lifted value steers the compile."""

    def __init__(self, kernel: Any, params: Sequence[Param], target: Target) -> None:
        self._names = tuple(kernels.parameters_of(kernel))
        self._params = params
        self._static: list[tuple[Any, Any]] = []

        def note(place: Any, inputs: list[Any], result: Any) -> None:
            self._static += [(place, v) for value in inputs for v in value.flatten_aggregate()]

        with (
            front_end(kernel, params) as made,
            static.watching(note),
            wrapped(_compile, "_transform_ir", self._take),
        ):
            translate(made, [Signature("trace", tuple(params))], target)
        self._check_uses()

    def _take(self, transform: Any, body: Any, *rest: Any) -> None:
        """In place of the optimizer, which would blur the two versions' likeness."""
        self._body = body
        self.roots = lifted_in_ir(body, self._names, self._params)
        self._part()
        self._steered = [place for place, value in self._static if value.name in self._derived]
        _compile.eliminate_assign_ops(body)
        _compile.lower_for_with_return(body)
        _compile.lower_for_with_break(body)
        _compile.dead_code_elimination_pass(body)
        self._part()

    def _part(self) -> None:
        self._folded: dict[str, Any] = dict.fromkeys(self.roots)  # each value's operation
        self._derived = set(self.roots)  # those that depend on a lifted one
        self._rest: list[Any] = []
        for op in self._body.traverse():
            inputs = {value.name for value in op.all_inputs()}
            is_literal = op.op == "typed_const" and not isinstance(op.value, tuple)
            if is_literal or op.op in FOLDABLE and inputs <= self._folded.keys():
                self._folded[op.result_var.name] = op
                if inputs & self._derived:
                    self._derived.add(op.result_var.name)
            else:
                self._rest.append(op)

    def _check_uses(self) -> None:
        for place in self._steered:
            raise Inexact(f"{line_of(place)} reads it at compile time")
        for op in self._rest:
            name, rounding = getattr(op, "fn", op.op), getattr(op, "rounding_mode", None)
            if not any(value.name in self._derived for value in op.all_inputs()):
                continue
            if name == "ifelse":
                raise Inexact(f"{line_of(op.loc)} chooses a branch by it")
            is_approximate = name == "truediv" and getattr(rounding, "name", "RN") != "RN"
            if is_approximate or name in ("pow", "raw_fpowi", "assume_div_by"):
                raise Inexact(f"{line_of(op.loc)} compiles to other code with a constant")

    def values(self, box: Mapping[str, Interval]) -> dict[str, Known]:
        """Of each folded value, for lifted integers within `box`. Raises Inexact."""
        known: dict[str, Known] = {value: box.get(name) for value, name in self.roots.items()}
        for name, op in self._folded.items():
            if op is not None and op.op == "typed_const":
                is_integer = type(op.value) in (int, bool)
                known[name] = Interval(int(op.value), int(op.value)) if is_integer else None
            elif op is not None:
                try:
                    known[name] = evaluate(op, [known[value.name] for value in op.all_inputs()])
                except Inexact as error:
                    if name in self._derived:
                        raise Inexact(f"{line_of(op.loc)}: {error}") from None
                    known[name] = None  # the same in both versions, but of no known range
        for op in self._rest:
            step = op.step.name if op.op == "loop" and op.step is not None else ""
            if step in self._derived and (known[step] or Interval(0, 0)).low < 1:
                raise Inexact(f"{line_of(op.loc)}: the step of a range could be less than 1")
        return known

    def rest(self, box: Mapping[str, Interval]) -> Iterator[tuple[Any, tuple[Any, ...]]]:
        """Each other operation's place, and a form in which equal code is equal."""
        known, numbers = self.values(box), dict[str, int]()

        def form(value: Any) -> Any:
            if value is None or isinstance(value, tuple):
                return value and tuple(map(form, value))
            if value.name in known:
                return str(value.get_type()), known[value.name]
            return str(value.get_type()), numbers.setdefault(value.name, len(numbers))

        for value in self._body.params:
            form(value)
        for op in self._rest:
            yield (
                op.loc,
                (op.op, dict(op.attributes), form((*op.operands.values(), op.result_vars))),
            )

    def addressing(self) -> frozenset[str]:
        """The lifted parameters that an address or a mask depends on."""
        sources = {value: {name} for value, name in self.roots.items()}
        found: set[str] = set()
        for op in self._body.traverse():
            names = {name for value in op.all_inputs() for name in sources.get(value.name, ())}
            if op.op in ("pointer_offset", "make_tensor_view"):
                found |= names
            elif (mask := getattr(op, "mask", None)) is not None:
                found |= sources.get(mask.name, set())
            elif op.op != "tile_load":
                sources |= {value.name: names for value in op.result_vars}
        return frozenset(found)

    def looping(self) -> frozenset[str]:
        """The lifted parameters that alone decide how often some loop runs."""
        sources = {value: {name} for value, name in self.roots.items()}
        for value, op in self._folded.items():
            if op is not None:
                sources[value] = {n for v in op.all_inputs() for n in sources.get(v.name, ())}
        ranges = (op for op in self._rest if op.op == "loop" and op.step is not None)
        bounds = ([v.name for v in (op.start, op.stop, op.step)] for op in ranges)
        fixed = (values for values in bounds if sources.keys() >= {*values})
        return frozenset(name for values in fixed for value in values for name in sources[value])

    def block_loops(self) -> tuple[loops.Bounds, ...]:
        return tuple(bounds for _, bounds in loops.block_loops(self._body, self.roots))


def line_of(place: Any) -> str:
    return f"{place.filename}:{place.line}"
