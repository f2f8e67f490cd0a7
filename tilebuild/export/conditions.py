"""Words in C what bundle/checks.py asks of a call, and what a launch passes."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from tilebuild.bundle.checks import Check, Path, checks_of, checks_of_params
from tilebuild.bundle.constants import Constant
from tilebuild.bundle.dtypes import per_16_bytes
from tilebuild.bundle.expressions import Argument, Expression, positions_in
from tilebuild.bundle.facts import ROUND
from tilebuild.bundle.grids import grids_text, spans_of
from tilebuild.bundle.model import Array, Dim, Scalar, Variant
from tilebuild.errors import BundleError
from tilebuild.export import names
from tilebuild.export.signatures import Enums, Parameter
from tilebuild.spec.formulas import condition_text
from tilebuild.spec.writer import spec_text

_WORDED = {"type", "value", "width", "range", "condition", "extent", "stride", "padding", "span"}
_WORDED |= {"empty", "base", "distinct", "grid"}


class Choice(NamedTuple):
    """A test for equality, which a `switch` can make for many variants at once."""

    subject: str
    label: str  # of the subject, for a message
    value: str
    shown: str  # the value, for a message


class Test(NamedTuple):
    text: str
    why: str  # a call that fails it does not match
    is_about_array: bool = False
    choice: Choice | None = None


class Wording:
    """For one kernel. In the C text, `c` points to its call."""

    def __init__(
        self, labels: Sequence[str], parameters: Mapping[Path, Parameter], enums: Enums
    ) -> None:
        self._labels, self._parameters, self._enums = labels, parameters, enums

    def tests(self, variant: Variant) -> Iterator[Test]:
        for check in checks_of(variant):
            if check.about not in _WORDED:
                raise BundleError(
                    f"`export` cannot write the check {check.about!r} in C, and without it a wrong "
                    "variant could run. Report this as a fault of tilebuild."
                )
            if check.about in ("range", "condition"):
                yield self._condition(check)
            elif check.about == "grid":
                yield _of_grid(check.wanted)
            elif parameter := self._parameters.get(check.path):  # C has checked a group's type
                value, label = f"c->{parameter.field}", f"argument '{parameter.label}'"
                if isinstance(check.wanted, Array | Dim):
                    yield from _of_array(check, value, label)
                elif check.about == "value":
                    yield self._constant(check.wanted, value, label)
                elif check.about == "width" and check.wanted.dtype == "int32":
                    yield Test(f"{value} == (int32_t){value}", f"{label} is too large for int32")
        for name, figure in variant.card:
            own, why = f"c->launch.context->gpu.{name}", f"it needs a card whose {name} is {figure}"
            is_text = isinstance(figure, str)
            yield Test(
                f"!strcmp({own}, {names.string(str(figure))})" if is_text else f"{own} == {figure}",
                why,
            )

    def words(self, variant: Variant) -> Iterator[str]:
        """One for each parameter of the compiled kernel."""
        for check in checks_of_params(variant.params):
            if check.about == "type" and isinstance(param := check.wanted, Array | Scalar):
                value = f"c->{self._parameters[check.path].field}"
                if isinstance(param, Scalar):
                    yield f"tb_float_bits({value})" if param.dtype == "float32" else value
                    continue
                yield f"{value}.address"
                yield from (f"{value}.shape[{axis}]" for axis in range(len(param.shape)))
                for axis, (fixed, divisor) in enumerate(param.strides):
                    yield f"tb_stride(&{value}, {axis}, {divisor})" if fixed is None else str(fixed)
        for expression, dtype in variant.lifting.computed if variant.lifting else ():
            word = self._expression(expression)
            yield f"tb_fbits32({word})" if dtype == "float32" else word

    def literal(self, constant: Constant) -> str:
        match constant.kind:
            case "int":
                return _integer(int(constant.text))
            case "float" if not math.isfinite(number := constant.number() or 0.0):
                sign = "-" * (math.copysign(1, number) < 0)
                return f"{sign}(double){'INFINITY' if math.isinf(number) else 'NAN'}"
            case "dtype":
                return dtype_name(constant.text)
            case "enum":
                return self._enums.member(constant)
            case "str":
                return names.string(constant.text)
        return constant.text

    def _constant(self, constant: Constant, value: str, label: str) -> Test:
        shown = spec_text(constant)
        why = f"{label} is not {shown}"
        if constant.kind == "none":
            return Test(f"!{value}.dtype", f"{label} is not NULL", is_about_array=True)
        if constant.kind == "str":
            return Test(f"{value} && !strcmp({value}, {self.literal(constant)})", why)
        if constant.kind == "float":  # by its bits, so that 0.0 is not -0.0
            choice = Choice(f"tb_word({value})", label, self._expression(constant), shown)
        else:
            choice = Choice(f"(int64_t){value}", label, self.literal(constant), shown)
        return Test(f"{choice.subject} == {choice.value}", why, choice=choice)

    def _condition(self, check: Check) -> Test:
        expression, ends = check.wanted.expression, [*map(_integer, check.wanted.ends)]
        involved = " and ".join(f"'{self._labels[i]}'" for i in sorted(positions_in(expression)))
        return Test(
            f"tb_within({self._expression(expression)}, {ends[0]}, {ends[1]})",
            f"argument {involved} must be such that {condition_text(check.wanted, self._labels)}",
        )

    def _expression(self, expression: Expression) -> str:
        if isinstance(expression, Argument):
            value = f"c->{self._parameters[(expression.position,)].field}"
            return f"tb_word({value})" if expression.kind == "float" else value
        if not isinstance(expression, Constant):
            return f"tb_{expression.name}({', '.join(map(self._expression, expression.operands))})"
        if expression.kind != "float":
            return _integer(int(expression.value()))
        word = expression.word() or 0
        return f"{_integer(word - (word >> 63 << 64))} /* {expression.text} */"


def dtype_name(dtype: str) -> str:
    return f"TB_{dtype.rstrip('_').upper()}"


def _integer(value: int) -> str:
    return {-(2**63): "INT64_MIN", 2**63 - 1: "INT64_MAX"}.get(value) or str(value)


def _of_grid(classes: Sequence[int]) -> Test:
    blocks = "tb_blocks(&c->launch)"
    spans = (f"({blocks} >= {a}{f' && {blocks} <= {b}' * bool(b)})" for a, b in spans_of(classes))
    return Test(" || ".join(spans), f"it is for {grids_text(classes)}")


def _of_array(check: Check, a: str, label: str) -> Iterator[Test]:
    about, _, wanted, axis = check
    if about == "type":
        dtype, rank = dtype_name(wanted.dtype), len(wanted.shape)
        choice = Choice(f"{a}.dtype", f"the dtype of {label}", dtype, wanted.dtype)
        yield Test(f"{a}.dtype == {dtype}", f"{label} is not of {wanted.dtype}", True, choice)
        yield Test(f"{a}.ndim == {rank}", f"{label} does not have {rank} axes", True)
    elif about in ("extent", "stride"):
        own = f"{a}.{'shape' if about == 'extent' else 'strides'}[{axis}]"
        text, need = f"{own} % {wanted.divisor} == 0", f"a multiple of {wanted.divisor}"
        if wanted.value is not None:
            text, need = f"{own} == {wanted.value}", str(wanted.value)
        subject = f"the {about} of {label} on axis {axis}"
        is_fixed = about == "extent" and wanted.value is not None
        yield Test(
            text if about == "extent" else f"tb_is_free(&{a}, {axis}) || {text}",
            f"{subject} is not {need}",
            True,
            Choice(own, subject, need, need) if is_fixed else None,
        )
    elif about == "padding":
        why = f"{label} is better aligned than in the call that was recorded"
        yield from (Test(f"{a}.empty || !({more})", why, True) for more in _unassumed(a, wanted))
    else:
        text, why = {
            "span": (f"{a}.fits_int32", "is too large for int32"),
            "empty": (f"!{a}.empty", "is empty, which only the unaligned layouts allow"),
            "base": (f"{a}.address % {wanted.base} == 0", f"is not aligned to {wanted.base} bytes"),
            "distinct": (f"{a}.distinct", "has elements that overlap, as in a broadcast"),
        }[about]
        yield Test(text, f"{label} {why}", True)


def _unassumed(a: str, array: Array) -> Iterator[str]:
    """Each is true of an array of which the JIT would assume something that `array` does not."""
    vector = Dim(None, per_16_bytes(array.dtype))
    for axis, (extent, stride) in enumerate(zip(array.shape, array.strides, strict=True)):
        start = f"!tb_is_free(&{a}, {axis}) && {a}.strides[{axis}]"
        if not stride.implies(Dim(1)):
            yield f"{start} == 1"
        if not stride.implies(vector):
            yield f"{start} % {vector.divisor} == 0"
        if not extent.implies(vector):
            yield f"{start} == 1 && {a}.shape[{axis}] % {ROUND} == 0"
    if array.base < 16:
        yield f"{a}.address % 16 == 0"
    if array.shape and not array.distinct:
        yield f"{a}.distinct"
