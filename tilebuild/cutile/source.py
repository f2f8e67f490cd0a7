"""What a function's source says: its text, and the outside names that it reads."""

import ast
import dis
import hashlib
import inspect
from collections.abc import Iterable, Iterator
from functools import lru_cache
from types import CodeType
from typing import Any, NamedTuple

_COMPREHENSIONS = ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp


class FunctionText(NamedTuple):
    digest: str
    reads: tuple[tuple[str, ...], ...]  # a global or closure name, then the attributes taken of it
    multiplies_matrices: bool
    introspects: bool  # it reads what `reads` does not show, or rebinds an outer name


def source_of(code: CodeType) -> FunctionText:
    """Raises OSError where the source is not to be had."""
    # Code objects compare equal across files, and the text in those files may differ.
    return _source_of(code, code.co_filename)


@lru_cache(maxsize=4096)
def _source_of(code: CodeType, filename: str) -> FunctionText:
    lines, first = inspect.findsource(code)
    block = inspect.getblock(lines[first:])
    try:
        # Not dedented, which fails on a string or a bracket that runs on further to the left.
        tree = ast.parse("if 1:\n " + " ".join(block))
    except SyntaxError:
        raise OSError(f"cannot tell where the source of {code.co_name} ends") from None
    found = (node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef | ast.Lambda))
    function = next(found, None)
    if function is None or getattr(function, "name", "<lambda>") != code.co_name:
        raise OSError(f"{filename} has changed since it was imported")

    text, nodes = "".join(block), list(ast.walk(tree))
    if isinstance(function, ast.FunctionDef):
        # Decorators and defaults show in the function object, and annotations are read apart.
        text, chains = "".join(block[function.lineno - 2 :]), _body_reads(function, frozenset())
    else:
        chains = _reads(tree, frozenset())
        if text.count("lambda") > 1:
            text += repr(_which_lambda(code, nodes, first))
    if any(isinstance(node, ast.Import | ast.ImportFrom) for node in nodes):
        raise OSError(f"{code.co_name} imports a module in its body")
    reads = tuple(sorted(set(chains)))
    multiplies = any(isinstance(node, ast.MatMult) for node in nodes) or any(
        read[-1] in ("mma", "mma_scaled", "matmul") for read in reads
    )
    introspects = any(
        isinstance(node, ast.Global | ast.Nonlocal) or getattr(node, "attr", "").startswith("__")
        for node in nodes
    )
    introspects |= not _outer_names(code) <= {read[0] for read in reads}
    digest = hashlib.sha256(text.strip().encode()).hexdigest()
    return FunctionText(digest, reads, multiplies, introspects)


def _outer_names(code: CodeType) -> set[str]:
    """The closure cells and globals that the code itself uses."""

    def global_names(code: CodeType) -> Iterator[str]:
        yield from (i.argval for i in dis.get_instructions(code) if i.opname == "LOAD_GLOBAL")
        for inner in code.co_consts:
            if isinstance(inner, CodeType):
                yield from global_names(inner)

    return {*code.co_freevars, *global_names(code)}


def _which_lambda(code: CodeType, nodes: list[ast.AST], first: int) -> int:
    """Its place among the lambdas of a statement, by where its instructions come from."""
    spans = [(line, start) for line, _, start, end in code.co_positions() if line and start and end]
    bodies = [node.body for node in nodes if isinstance(node, ast.Lambda)]
    for place, body in reversed(list(enumerate(bodies))):
        start = first + body.lineno - 1, body.col_offset - 1
        end = first + (body.end_lineno or 0) - 1, (body.end_col_offset or 0) - 1
        if spans and all(start <= span < end for span in spans):
            return place
    raise OSError("it reads a lambda that shares its line with another")


# From the syntax tree, since bytecode drops dead code in ways that differ between Pythons.
def _reads(node: ast.AST, bound: frozenset[str]) -> Iterator[tuple[str, ...]]:
    children: Iterable[ast.AST] = ast.iter_child_nodes(node)
    if chain := _chain(node):
        if chain[0] not in bound:
            yield chain
        return
    if isinstance(node, ast.FunctionDef | ast.Lambda):
        yield from _body_reads(node, bound)
        defaults = filter(None, [*node.args.defaults, *node.args.kw_defaults])
        children = [*defaults, *getattr(node, "decorator_list", ())]
    elif isinstance(node, _COMPREHENSIONS):
        yield from _reads(node.generators[0].iter, bound)
        bound |= {name for loop in node.generators for name in _assigned(loop.target)}
    for child in children:
        yield from _reads(child, bound)


def _body_reads(
    function: ast.FunctionDef | ast.Lambda, bound: frozenset[str]
) -> Iterator[tuple[str, ...]]:
    body: list[Any] = function.body if isinstance(function.body, list) else [function.body]
    own = {node.arg for node in ast.iter_child_nodes(function.args) if isinstance(node, ast.arg)}
    own |= {name for statement in body for name in _assigned(statement)}
    for node in ast.walk(function):
        if isinstance(node, ast.Global | ast.Nonlocal):
            own -= set(node.names)
            bound -= set(node.names)
    for statement in body:
        yield from _reads(statement, bound | own)


def _assigned(node: ast.AST) -> Iterator[str]:
    """The names that a statement binds in its own scope."""
    if isinstance(node, ast.FunctionDef | ast.ClassDef):
        yield node.name
    elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
        yield node.id
    elif not isinstance(node, (ast.Lambda, *_COMPREHENSIONS)):
        for child in ast.iter_child_nodes(node):
            yield from _assigned(child)


def _chain(node: ast.AST) -> tuple[str, ...]:
    if isinstance(node, ast.Name):
        return (node.id,) if isinstance(node.ctx, ast.Load) else ()
    if isinstance(node, ast.Attribute) and (start := _chain(node.value)):
        return (*start, node.attr)
    return ()
