"""Tells the C extension which calls a choice holds for, and how to pass their values."""

import struct
from collections.abc import Mapping, Sequence
from typing import Any

from tilebuild.bundle.constants import Constant
from tilebuild.bundle.expressions import OPERATIONS, Argument, Condition, Expression, evaluate
from tilebuild.bundle.facts import Call
from tilebuild.bundle.model import Annotation, Array, Scalar, Variant, leaves
from tilebuild.runtime import _native

_STEPS = {name.removeprefix("tb_"): i for i, name in enumerate(_native.STEP_NAMES.split())}


def recipe(
    variant: Variant | None, call: Call, parameters: Mapping[str, Annotation]
) -> tuple[bytes, bytes, bytes]:
    """What the C extension needs to launch this choice. A `variant` of None is the JIT.

    The three parts are a value for each stride that addresses nothing, each parameter's index among
    the call's values, and a program that tests the conditions that the choice consulted.
    """
    fits, slots, program = [0] * call.key_size, list[int](), _Program(call)
    for condition, holds in call.consulted.items():
        program.test(condition, holds)
    if variant is None:
        return _packed(fits), b"", _packed(program.words)
    facts: Any
    for param, facts in zip(leaves(variant.params), leaves(call.args), strict=True):
        if isinstance(param, Scalar):
            slots.append(facts.slot)
        elif isinstance(param, Array):
            rank = len(param.shape)
            slots += range(facts.slot, facts.slot + (2 if param.is_list else 1 + 2 * rank))
            for index, stride in enumerate(param.strides, facts.key_index + 1 + rank):
                fits[index] = stride.divisor if stride.value is None else -stride.value
    for expression, dtype in variant.lifting.computed if variant.lifting else ():
        slot = program.slot_of(expression)
        slots.append(program.step("fbits32", slot, slot) if dtype == "float32" else slot)
    for note, built, facts in zip(parameters.values(), variant.params, call.args, strict=True):
        if note.constant and isinstance(built, Scalar):
            program.step("constant", facts.slot + (facts.actual.kind == "float"))
    return _packed(fits), _packed(slots), _packed(program.words)


def words_of(variant: Variant, call: Call, values: Sequence[int]) -> tuple[list[int], list[int]]:
    """For a launch that C does not make, of a call with no list: a word for each parameter, and
    the indices of those that are addresses."""
    words, addresses = list[int](), list[int]()
    facts: Any
    for param, facts in zip(leaves(variant.params), leaves(call.args), strict=True):
        if isinstance(param, Scalar):
            words.append(values[facts.slot])
        elif isinstance(param, Array):
            addresses.append(len(words))
            strides = zip(facts.strides, facts.actual_strides, param.strides, strict=True)
            words += values[facts.slot], *facts.actual_shape
            words += (
                actual if known else fit.value or fit.divisor for known, actual, fit in strides
            )
    return words + computed_words(variant, call), addresses


def computed_words(variant: Variant, call: Call) -> list[int]:
    """What is passed after the kernel's own parameters, for a launch that C does not make."""
    words = []
    for expression, dtype in variant.lifting.computed if variant.lifting else ():
        value = evaluate(expression, call.numbers())
        if dtype == "float32":
            value = int.from_bytes(struct.pack("<f", OPERATIONS["fround32"](value)), "little")
        elif dtype == "float64":
            value = int.from_bytes(struct.pack("<d", value), "little", signed=True)
        words.append(value)
    return words


def _packed(words: Sequence[int]) -> bytes:
    return struct.pack(f"{len(words)}q", *words)


class _Program:
    """Steps for native/program.c. An expression that comes twice is computed once."""

    def __init__(self, call: Call) -> None:
        self._call, self._slots = call, dict[Expression, int]()
        self.words: list[int] = []

    def test(self, condition: Condition, holds: bool) -> None:
        self.step("inside" if holds else "outside", self.slot_of(condition[0]), *condition.ends)

    def slot_of(self, expression: Expression) -> int:
        if isinstance(expression, Argument):
            facts: Any = self._call.args[expression.position]
            return int(facts.slot) + (expression.kind == "float")  # the double follows the float32
        if expression not in self._slots:
            if isinstance(expression, Constant):
                word = expression.word() or 0
                self._slots[expression] = self.step("literal", word - (word >> 63 << 64))
            else:
                slots = [self.slot_of(operand) for operand in expression.operands]
                self._slots[expression] = self.step(expression.name, slots[0], slots[-1])
        return self._slots[expression]

    def step(self, name: str, a: int, b: int = 0, c: int = 0) -> int:
        """Returns the index of its result among the call's values."""
        self.words += _STEPS[name], a, b, c
        return self._call.value_count + len(self.words) // 4 - 1
