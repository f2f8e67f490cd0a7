"""Runs cuda-tile's front end: from a kernel's signatures to Tile IR bytecode. No compiler runs."""

import base64
import hashlib
import typing
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from types import FunctionType, SimpleNamespace
from typing import Any

import cuda.tile as ct
from cuda.tile import _compile
from cuda.tile._passes import ast2hir, dataflow_analysis

from tilebuild.bundle.expressions import Lifting
from tilebuild.bundle.model import Hints, Param, ordered_pairs, runtime_names
from tilebuild.cutile import kernels, loops, memory
from tilebuild.cutile.lifting.folding import following_symbols
from tilebuild.cutile.lifting.tracing import Tracer
from tilebuild.cutile.model import Lowered, Rejected, Signature, Target, Use
from tilebuild.cutile.patching import wrapped
from tilebuild.cutile.signatures import assume_divisor, lifted_in_ir, signature_of


def lower(
    kernel: Any,
    signatures: Sequence[Signature],
    hints: Hints,
    target: Target,
) -> Lowered:
    """The signatures must agree on which ct.Constant parameters are passed at run time."""
    with front_end(kernel, signatures[0].params, hints) as made:
        keeper, liftings = translate(made, signatures, target)
        uses = {s.symbol: _use(keeper, index, s) for index, s in enumerate(signatures)}
        for index, signature in enumerate(signatures):
            if not signature.jit_padding:
                memory.pad_with_zeros(keeper.get_final_ir(index))
        options = made._compiler_options
        digests = {s.symbol: _digest(keeper, i, options) for i, s in enumerate(signatures)}
        whole = _compile._get_bytecode(keeper, options, anonymize_debug_info=not target.line_info)
    return Lowered(bytes(whole.bytecode), digests, uses, liftings)


def use_of(kernel: Any, signature: Signature, target: Target) -> Use:
    with front_end(kernel, signature.params) as made:
        return _use(translate(made, [signature], target)[0], 0, signature)


@contextmanager
def front_end(kernel: Any, params: Sequence[Param] | None, hints: Hints = ()) -> Iterator[Any]:
    """Gives the kernel to translate. Whatever fails in the block becomes `Rejected`."""
    runtime = runtime_names(kernels.parameters_of(kernel), params) if params else frozenset()
    try:
        with _compile._compiler_lock:
            # cuda-tile keeps each function's globals as they were when it first met the function.
            ast2hir.get_function_hir.cache_clear()
            yield ct.kernel(_without_constants(kernels.function_of(kernel), runtime), **dict(hints))
    except Exception as error:
        loc = getattr(error, "loc", None)
        where = f"{loc.filename}:{loc.line}: " if loc and loc.filename else ""
        text = str(getattr(error, "message", None) or error)
        if not isinstance(error, ct.TileError | TypeError | ValueError):  # a crash, not a verdict
            text = f"cuda-tile failed with {type(error).__name__}: {text}"
        raise Rejected(where + text) from None


def translate(
    kernel: Any, signatures: Sequence[Signature], target: Target
) -> tuple[Any, dict[str, Lifting]]:
    """cuda-tile's keeper of each signature's IR, as `export_kernel` would make it; and by symbol,
    what the code of those with lifted constants needs."""
    tracers = [s.lifting and Tracer(s.params, dict(s.lifting.example)) for s in signatures]
    keeper = keeper_of(kernel, signatures, tracers, target)
    names, liftings = tuple(kernels.parameters_of(kernel)), dict[str, Lifting]()

    def prepare(transform: Any, body: Any, version: Any, known: Any) -> Any:
        if tracer and signature.lifting:
            liftings[signature.symbol] = tracer.make_parameters(
                body, known, signature.lifting.loops
            )
        elif pairs := ordered_pairs(signature.params):  # only a variant of release 0.2 has any
            _compile.eliminate_assign_ops(body)
            ordered = {(names[stop], names[step]) for stop, step in pairs}
            loops.run_once(body, lifted_in_ir(body, names, signature.params), ordered)
        return transform(body, version, known)

    with (
        wrapped(dataflow_analysis, "_register_leaf_param", assume_divisor),
        wrapped(_compile, "_transform_ir", prepare),
    ):
        for index, signature in enumerate(signatures):  # noqa: B007
            with following_symbols() if (tracer := tracers[index]) else nullcontext():
                keeper.get_final_ir(index)
    return keeper, liftings


def keeper_of(
    kernel: Any, signatures: Sequence[Signature], tracers: Sequence[Tracer | None], target: Target
) -> Any:
    """It makes a signature's IR when it is first asked for that."""
    pairs = zip(signatures, tracers, strict=True)
    return _compile._IrKeeper(
        ann_func=kernel._annotated_function,
        func_hir=ast2hir.get_function_hir(kernel._pyfunc, mode=ast2hir.HirMode.ENTRY_POINT),
        signatures=[
            signature_of(s.symbol, s.params, t.constraints() if t else None) for s, t in pairs
        ],
        bytecode_version=_compile.parse_bytecode_version(target.bytecode_version),
        sm_arch=target.arch,
        log_cutile_ir=False,
        keep_all=True,
    )


def _use(keeper: Any, index: int, signature: Signature) -> Use:
    body, dataflow = keeper.get_final_ir(index), keeper.get_dataflow_result(index)
    return memory.use_in(body, dataflow, signature.params)


def _digest(keeper: Any, index: int, options: Any) -> str:
    """Of one signature's bytecode, without its symbol and its source lines."""
    alone = SimpleNamespace(
        num_signatures=1,
        signatures=[SimpleNamespace(symbol="kernel")],
        get_final_ir=lambda _: keeper.get_final_ir(index),
        get_dataflow_result=lambda _: keeper.get_dataflow_result(index),
        bytecode_version=keeper.bytecode_version,
        sm_arch=keeper.sm_arch,
    )
    bytecode = _compile._get_bytecode(alone, options, anonymize_debug_info=True).bytecode
    return base64.b64encode(hashlib.sha256(bytecode).digest()[:15]).decode()


def _without_constants(function: FunctionType, names: frozenset[str]) -> FunctionType:
    """A copy of the function in which those parameters are ordinary ones."""
    if not names:
        return function
    copy = FunctionType(
        function.__code__, function.__globals__, None, function.__defaults__, function.__closure__
    )
    hints = typing.get_type_hints(function, include_extras=True)
    copy.__annotations__ = {name: hint for name, hint in hints.items() if name not in names}
    return copy
