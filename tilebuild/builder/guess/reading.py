"""What a kernel's text suggests about its parameters."""

import ast
import inspect
from collections import defaultdict
from collections.abc import Iterator
from types import FunctionType
from typing import Any

_ACCESSES = ("load", "store", "gather", "scatter", "num_tiles", "atomic_")
_COMPUTING = ast.BinOp, ast.UnaryOp, ast.Compare, ast.BoolOp, ast.AugAssign, ast.Tuple, ast.IfExp


class Reading:
    def __init__(self, function: FunctionType) -> None:
        lines, first = inspect.getsourcelines(function)
        tree = ast.parse("if 1:\n " + " ".join(lines))
        self._nodes: list[Any] = [*ast.walk(ast.increment_lineno(tree, first - 2))]
        self._sources: dict[str, list[str]] = defaultdict(list)  # the names that each is made of
        values: dict[str, ast.AST] = {}
        for node in self._nodes:
            if isinstance(node, ast.Assign | ast.AugAssign | ast.AnnAssign | ast.For):
                value = node.iter if isinstance(node, ast.For) else node.value
                for target in getattr(node, "targets", None) or [node.target]:  # type: ignore[union-attr]
                    values[ast.unparse(target)] = value or target
                    for name in _names(target):
                        self._sources[name] += _names(value or target)

        self.ranks: dict[str, int] = {}  # those that show, as in `ct.load(a, (i, j), ...)`
        arrays, scalars = set[str](), set[str]()
        for node in self._nodes:
            callee = ast.unparse(node.func).rpartition(".")[2] if isinstance(node, ast.Call) else ""
            if callee.startswith(_ACCESSES) and node.args:
                arrays.add(array := ast.unparse(node.args[0]))
                named = (k.value for k in node.keywords if k.arg in ("index", "indices", "shape"))
                for given in (values.get(ast.unparse(n), n) for n in (*node.args[1:3], *named)):
                    if isinstance(given, ast.Tuple) and given.elts:
                        self.ranks.setdefault(array, len(given.elts))
            elif isinstance(node, ast.Attribute | ast.Subscript):
                arrays.add(ast.unparse(node.value))
            elif isinstance(node, _COMPUTING) or callee in ("range", "cdiv", "min", "max"):
                scalars |= {n.id for n in ast.iter_child_nodes(node) if isinstance(n, ast.Name)}
        self.scalars = scalars - arrays

    def names_behind(self, lines: range) -> list[str]:
        """Those that the lines depend on, the nearest first."""
        here = (n for n in self._nodes if isinstance(n, ast.Name) and n.lineno in lines)
        found = [*dict.fromkeys(node.id for node in here)]
        # The list grows during the loop, so this is a breadth-first search.
        for name in found:
            found += [
                source for source in dict.fromkeys(self._sources[name]) if source not in found
            ]
        return found


def _names(node: ast.AST) -> Iterator[str]:
    return (child.id for child in ast.walk(node) if isinstance(child, ast.Name))
