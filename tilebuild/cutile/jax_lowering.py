"""Steps into the lowering of `cuda.tile.jax.cutile_call`, which does not go through ct.launch."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from types import SimpleNamespace
from typing import Any, NamedTuple

import cuda.tile as ct
from cuda.tile.jax import _jax

from tilebuild.bundle.model import Param, Scalar


class Operand(NamedTuple):
    """An array that XLA will lay out in row-major order."""

    shape: tuple[int, ...]
    dtype: Any
    overwritten_alias: bool  # it is updated in place, and is another argument too


class Callee(NamedTuple):
    symbol: str
    image: bytes
    params: Sequence[Param]
    computed: Sequence[int]  # the bits of each value that is passed after the kernel's own


# The platform that the rule is for, and the rule that compiles.
_base: tuple[str, Callable[..., Any]] = "cuda", _jax._cutile_call_ffi_p_lower


def intercept(provide: Callable[[Any, tuple[Any, ...]], Callee | None]) -> None:
    """`provide` gets each call's kernel and arguments. None leaves the call to the compiler."""
    platform, lower = _base

    def rule(context: Any, *inputs: Any, **call: Any) -> Any:
        args = _arguments(context, call)
        code = provide(call["kernel"], args)
        return lower(context, *inputs, **(call | _prebuilt(call, args, code) if code else call))

    def compile_unless_built(compile_kernel: Any, kernel: Any, constraints: Any) -> Any:
        if not isinstance(kernel, SimpleNamespace):
            return compile_kernel(kernel, constraints)
        symbol, image, *_ = kernel.code
        return symbol, image, hashlib.sha256(symbol.encode() + image).digest()

    if _jax.HAS_JAX:
        _jax.mlir.register_lowering(_jax.cutile_call_ffi_p, rule, platform=platform)
        _jax.compile_kernel_cached = partial(compile_unless_built, _jax.compile_kernel_cached)


def stand_in() -> None:
    """Lower for the CPU, to outputs of zeros."""

    def zeros(*inputs: Any, output_shape_dtypes: Any, **call: Any) -> list[Any]:
        return [_jax.jax.numpy.zeros(x.shape, x.dtype) for x in output_shape_dtypes]

    global _base
    if _jax.HAS_JAX:
        _base = "cpu", _jax.mlir.lower_fun(zeros, multiple_results=True)
        intercept(lambda kernel, args: None)


def _arguments(context: Any, call: dict[str, Any]) -> tuple[Any, ...]:
    inputs = zip(context.avals_in, call["alias_group"], strict=True)
    outputs, constants, scalars = map(iter, (context.avals_out, call["constants"], call["scalars"]))

    def argument(role: Any) -> Any:
        if isinstance(role, tuple):
            return tuple(map(argument, role))
        if role == "c":
            return next(constants)
        if role == "s":  # cutile_call passes a bool as an int32
            return int(value) if isinstance(value := next(scalars), bool) else value
        array, group = next(inputs) if "i" in role else (next(outputs), None)
        if role == "io":
            next(outputs)
        return Operand(array.shape, array.dtype, role == "io" and group is not None)

    return tuple(map(argument, call["roles"]))


def _prebuilt(call: dict[str, Any], args: tuple[Any, ...], code: Callee) -> dict[str, Any]:
    """The call as it is for `code`, which may take some of the constants at run time."""
    roles, notes = [*call["roles"]], [*call["kernel"]._annotated_function.parameter_annotations]
    for position, param in enumerate(code.params):
        if isinstance(param, Scalar):
            wide = SimpleNamespace(dtype=ct.int64) if param.dtype == "int64" else None
            roles[position], notes[position] = (
                "s",
                replace(notes[position], constant=False, scalar=wide),
            )

    def values(wanted: str, roles: Sequence[Any], args: Sequence[Any]) -> Iterator[Any]:
        for role, arg in zip(roles, args, strict=True):
            if isinstance(role, tuple):
                yield from values(wanted, role, arg)
            elif role == wanted:
                yield arg

    # A kernel reads as many bytes of a scalar as its parameter has, so all can go as int64.
    extra = SimpleNamespace(array=None, scalar=SimpleNamespace(dtype=ct.int64))
    roles += ["s"] * len(code.computed)
    notes += [extra] * len(code.computed)
    args += tuple(code.computed)
    function = SimpleNamespace(parameter_annotations=notes)
    return {
        "kernel": SimpleNamespace(_annotated_function=function, code=code),
        "roles": tuple(roles),
        "constants": tuple(values("c", roles, args)),
        "scalars": tuple(values("s", roles, args)),
    }
