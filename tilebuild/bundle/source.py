"""What a function's source says: its text, and the outside names that it reads."""

import ast
import dis
import hashlib
import inspect
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType
from typing import NamedTuple


class Source(NamedTuple):
    digest: str
    reads: tuple[tuple[str, ...], ...]  # a global or closure name, then the attributes taken of it
    multiplies_matrices: bool


def source_of(code: CodeType) -> Source:
    """Raises OSError where the source is not to be had."""
    # Code objects compare equal across files, and the text in those files may differ.
    return _source_of(code, code.co_filename)


@lru_cache(maxsize=4096)
def _source_of(code: CodeType, filename: str) -> Source:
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

    body: list[ast.AST] = [tree]
    text = "".join(block)
    if isinstance(function, ast.FunctionDef):
        # Decorators show in the function that they return and in the hints.
        body, text = list(function.body), "".join(block[function.lineno - 2 :])
    elif text.count("lambda") > 1:
        text += repr(min(p for p in code.co_positions() if p[2] and p[0] is not None))
    nodes = [node for statement in body for node in ast.walk(statement)]
    if any(isinstance(node, ast.Import | ast.ImportFrom) for node in nodes):
        raise OSError(f"{code.co_name} imports a module in its body")

    outside = {*_global_names(code), *code.co_freevars}
    inner = {id(node.value) for node in nodes if isinstance(node, ast.Attribute)}
    chains = {_chain(node) for node in nodes if id(node) not in inner}
    reads = tuple(sorted(chain for chain in chains if chain and chain[0] in outside))
    multiplies = any(isinstance(node, ast.MatMult) for node in nodes) or any(
        read[-1] in ("mma", "mma_scaled", "matmul") for read in reads
    )
    return Source(hashlib.sha256(text.strip().encode()).hexdigest(), reads, multiplies)


def _global_names(code: CodeType) -> Iterator[str]:
    for instruction in dis.get_instructions(code):
        if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            yield instruction.argval
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _global_names(constant)


def _chain(node: ast.AST) -> tuple[str, ...]:
    if isinstance(node, ast.Name):
        return (node.id,)
    if isinstance(node, ast.Attribute) and (start := _chain(node.value)):
        return (*start, node.attr)
    return ()
