"""What a function's source says: its text, and the outside names that it reads."""

import ast
import hashlib
import inspect
import linecache
import opcode
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType, FunctionType
from typing import Any, NamedTuple

_COMPREHENSIONS = ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp
_FUNCTIONS, _DEFINITIONS = (ast.FunctionDef, ast.Lambda), (ast.FunctionDef, ast.ClassDef)
_INNER_SCOPES = ast.Lambda, *_COMPREHENSIONS
_REBINDING, _LEAVES = (ast.Global, ast.Nonlocal), (ast.Name, ast.Constant)
_LOAD_GLOBAL = opcode.opmap["LOAD_GLOBAL"]


class FunctionText(NamedTuple):
    digest: str
    reads: tuple[tuple[str, ...], ...]  # a global or closure name, then the attributes taken of it
    annotations: frozenset[tuple[str, ...]]  # the reads that only annotate a local variable
    multiplies_matrices: bool
    reads_strides: bool
    introspects: bool  # it reads what `reads` does not show, or rebinds an outer name


def source_of(function: FunctionType) -> FunctionText:
    """Raises OSError where the source is not to be had."""
    code = function.__code__
    linecache.lazycache(code.co_filename, function.__globals__)  # for a module in a zip
    # Code objects compare equal across files, and the text in those files may differ.
    return _source_of(code, code.co_filename)


@lru_cache(maxsize=4096)
def _source_of(code: CodeType, filename: str) -> FunctionText:
    # Not inspect.findsource, which looks through every imported module for the code's own.
    linecache.checkcache(filename)
    first = code.co_firstlineno - 1
    if not (lines := linecache.getlines(filename)[first:]):
        raise OSError(f"the source of {code.co_name} is not available")
    block = inspect.getblock(lines)
    try:
        # Not dedented, which fails on a string or a bracket that runs on further to the left.
        tree = ast.parse("if 1:\n " + " ".join(block))
    except SyntaxError:
        raise OSError(f"cannot tell where the source of {code.co_name} ends") from None
    nodes = _walk(tree)
    function = next((node for node in nodes if isinstance(node, _FUNCTIONS)), None)
    if function is None or getattr(function, "name", "<lambda>") != code.co_name:
        raise OSError(f"{filename} has changed since it was imported")
    kinds = set(map(type, nodes))
    if kinds & {ast.Import, ast.ImportFrom}:
        raise OSError(f"{code.co_name} imports a module in its body")

    text, scopes = "".join(block), _Reads(rebinds=bool(kinds & {*_REBINDING}))
    if isinstance(function, ast.FunctionDef):
        # Decorators and defaults show in the function object, and annotations are read apart.
        text = "".join(block[function.lineno - 2 :])
        scopes.add_body(function, frozenset())
    else:
        scopes.add(tree, frozenset())
        if text.count("lambda") > 1:
            text += repr(_which_lambda(code, nodes, first))
    reads = tuple(sorted(scopes.chains | scopes.of_variables))
    named = {read[0] for read in (*reads, *scopes.of_functions)}
    multiplies = ast.MatMult in kinds or any(
        read[-1] in ("mma", "mma_scaled", "matmul") for read in reads
    )
    introspects = (
        scopes.rebinds
        or any(type(node) is ast.Attribute and node.attr.startswith("__") for node in nodes)
        or not {*code.co_freevars, *_global_names(code)} <= named
    )
    digest = hashlib.sha256(text.strip().encode()).hexdigest()
    names = (getattr(node, "attr", None) or getattr(node, "value", None) for node in nodes)
    annotations = frozenset(scopes.of_variables - scopes.chains)
    return FunctionText(digest, reads, annotations, multiplies, "strides" in names, introspects)


def _global_names(code: CodeType) -> Iterator[str]:
    """Those that the code itself loads. `dis` would take longer than all the rest."""
    argument = 0
    for operation, byte in zip(code.co_code[::2], code.co_code[1::2], strict=True):
        if operation == _LOAD_GLOBAL:
            yield code.co_names[(argument | byte) >> 1]
        argument = (argument | byte) << 8 if operation == opcode.EXTENDED_ARG else 0
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _global_names(inner)


def _which_lambda(code: CodeType, nodes: list[ast.AST], first: int) -> int:
    """Its index among the lambdas of a statement, by where its instructions come from."""
    spans = [(line, start) for line, _, start, end in code.co_positions() if line and start and end]
    bodies = [node.body for node in nodes if isinstance(node, ast.Lambda)]
    for index, body in reversed(list(enumerate(bodies))):
        start = first + body.lineno - 1, body.col_offset - 1
        end = first + (body.end_lineno or 0) - 1, (body.end_col_offset or 0) - 1
        if spans and all(start <= span < end for span in spans):
            return index
    raise OSError("it reads a lambda that shares its line with another")


class _Reads:
    """From the syntax tree, since bytecode drops dead code in ways that differ between Pythons."""

    def __init__(self, rebinds: bool) -> None:
        self.chains: set[tuple[str, ...]] = set()
        # In annotations, which the front end does not evaluate.
        self.of_variables: set[tuple[str, ...]] = set()
        self.of_functions: set[tuple[str, ...]] = set()
        self.rebinds = rebinds  # there is a `global` or a `nonlocal` somewhere

    def add(self, node: ast.AST, bound: frozenset[str]) -> None:
        if chain := _chain(node):
            if chain[0] not in bound:
                self.chains.add(chain)
            return
        children = _children(node)
        if isinstance(node, _FUNCTIONS):
            self.add_body(node, bound)
            defaults = filter(None, [*node.args.defaults, *node.args.kw_defaults])
            children = [*defaults, *getattr(node, "decorator_list", ())]
            notes = (arg.annotation for arg in _children(node.args) if isinstance(arg, ast.arg))
            self.of_functions |= self._apart([*notes, getattr(node, "returns", None)], bound)
        elif isinstance(node, ast.AnnAssign):
            children.remove(node.annotation)
            self.of_variables |= self._apart([node.annotation], bound)
        elif isinstance(node, _COMPREHENSIONS):
            self.add(node.generators[0].iter, bound)
            bound |= _assigned([loop.target for loop in node.generators])
        for child in children:
            self.add(child, bound)

    def _apart(self, nodes: list[ast.expr | None], bound: frozenset[str]) -> set[tuple[str, ...]]:
        reads = _Reads(self.rebinds)
        for node in filter(None, nodes):
            reads.add(node, bound)
        return reads.chains

    def add_body(self, function: ast.FunctionDef | ast.Lambda, bound: frozenset[str]) -> None:
        body: list[Any] = function.body if isinstance(function.body, list) else [function.body]
        bound |= {node.arg for node in _children(function.args) if isinstance(node, ast.arg)}
        bound |= _assigned(body)
        for node in _walk(function) if self.rebinds else ():
            if isinstance(node, _REBINDING):
                bound -= set(node.names)
        for statement in body:
            self.add(statement, bound)


def _assigned(statements: list[ast.AST]) -> set[str]:
    """The names that they bind in their own scope."""
    names, nodes = set(), [*statements]
    for node in nodes:
        if isinstance(node, ast.Name):
            if isinstance(node.ctx, ast.Store):
                names.add(node.id)
        elif isinstance(node, _DEFINITIONS):
            names.add(node.name)
        elif not isinstance(node, _INNER_SCOPES):
            nodes += _children(node)
    return names


def _walk(tree: ast.AST) -> list[ast.AST]:
    """As `ast.walk`, in a third of its time. A process's first launch waits for this."""
    nodes = [tree]
    for node in nodes:
        if type(node) not in _LEAVES:
            nodes += _children(node)
    return nodes


def _children(node: ast.AST) -> list[ast.AST]:
    children = []
    for value in vars(node).values():
        if isinstance(value, ast.AST):
            children.append(value)
        elif type(value) is list:
            children += [item for item in value if isinstance(item, ast.AST)]
    return children


def _chain(node: ast.AST) -> tuple[str, ...]:
    if isinstance(node, ast.Name):
        return (node.id,) if isinstance(node.ctx, ast.Load) else ()
    if isinstance(node, ast.Attribute) and (start := _chain(node.value)):
        return (*start, node.attr)
    return ()
