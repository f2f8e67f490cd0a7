"""Runs cuda-tile's front end: from a kernel's signatures to Tile IR bytecode. No compiler runs."""

import base64
import hashlib
import time
import typing
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from types import CellType, FunctionType, SimpleNamespace
from typing import Any

import cuda.tile as ct
from cuda.tile import _compile
from cuda.tile._passes import ast2hir

from tilebuild.bundle.expressions import Lifting
from tilebuild.bundle.model import Hints, Param, runtime_names, value_of
from tilebuild.cutile import kernels, memory
from tilebuild.cutile.model import Lowered, Rejected, Signature, Target, Use
from tilebuild.cutile.signatures import signature_of

_FOREIGN = (
    "it makes the foreign call {!r}, whose library tilebuild cannot link. Leave this kernel out, "
    "and the JIT will compile it."
)


def lower(
    kernel: Any,
    signatures: Sequence[Signature],
    hints: Hints,
    target: Target,
    instead: Hints | None = None,
) -> Lowered:
    """The signatures must agree on which ct.Constant parameters are passed at run time.

    The code gets the hints `instead`, if they are given. The digests are always those with `hints`,
    since a live kernel is matched by them.
    """
    start = time.thread_time()
    with front_end(kernel, signatures[0].params, hints) as made:
        keeper, liftings = translate(made, signatures, target)
        uses = {s.symbol: _use(keeper, index, s) for index, s in enumerate(signatures)}
        for index, signature in enumerate(signatures):
            if not signature.jit_padding:
                memory.pad_with_zeros(keeper.get_final_ir(index))
        options = made._compiler_options
        digests = {s.symbol: _digest(keeper, i, options) for i, s in enumerate(signatures)}
        if instead is not None:
            options = ct.kernel(made._pyfunc, **dict(instead))._compiler_options
        whole = _compile._get_bytecode(keeper, options, anonymize_debug_info=not target.line_info)
        work = sum(memory.work_in(keeper.get_final_ir(i)) for i in range(len(signatures)))
    return Lowered(bytes(whole.bytecode), digests, uses, liftings, work, time.thread_time() - start)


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
    keeper_with, liftings = partial(keeper_of, kernel, signatures, target), dict[str, Lifting]()
    params = (param for signature in signatures for param in signature.params)
    if any(s.lifting for s in signatures) or any(getattr(p, "lifted", None) for p in params):
        from tilebuild.cutile.lifting import translating

        names = tuple(kernels.parameters_of(kernel))
        keeper, liftings = translating.translate(keeper_with, names, signatures)
    else:
        keeper = keeper_with([{}] * len(signatures))
    for index in range(len(signatures)):
        for op in keeper.get_final_ir(index).traverse():
            if op.op.endswith("foreign_call"):
                raise ct.TileError(_FOREIGN.format(op.symbol_name), op.loc)
    return keeper, liftings


def keeper_of(
    kernel: Any, signatures: Sequence[Signature], target: Target, given: Sequence[Mapping[int, Any]]
) -> Any:
    """It makes a signature's IR when it is first asked for that. `given` has, for each, the
    constraints that stand in for some of its params."""
    arity, pairs = len(kernels.parameters_of(kernel)), [*zip(signatures, given, strict=True)]
    keeper = _Keeper(
        ann_func=kernel._annotated_function,
        func_hir=None,
        signatures=[signature_of(s.symbol, s.params[:arity], own) for s, own in pairs],
        bytecode_version=_compile.parse_bytecode_version(target.bytecode_version),
        sm_arch=target.arch,
        log_cutile_ir=False,
        keep_all=True,
    )
    for signature, own in pairs:
        closed = enumerate(signature.params[arity:], arity)
        numbers = [own[i].value if i in own else value_of(param) for i, param in closed]
        function = _closing_over(kernel._pyfunc, numbers)
        keeper.hirs.append(ast2hir.get_function_hir(function, mode=ast2hir.HirMode.ENTRY_POINT))
    return keeper


class _Keeper(_compile._IrKeeper):  # type: ignore[misc]
    """Each signature has its own source, since they may close over different numbers."""

    def __init__(self, **fields: Any) -> None:
        super().__init__(**fields)
        self.hirs: list[Any] = []

    def get_final_ir(self, index: int) -> Any:
        self._func_hir = self.hirs[index]
        return super().get_final_ir(index)


def _closing_over(function: FunctionType, numbers: Sequence[Any]) -> FunctionType:
    """A copy of the function, with these in place of its `closure_numbers`."""
    if not numbers:
        return function
    new = dict(zip(kernels.closure_numbers(function), numbers, strict=True))
    pairs = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    cells = tuple(CellType(new[name]) if name in new else cell for name, cell in pairs)
    return FunctionType(function.__code__, function.__globals__, None, function.__defaults__, cells)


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
