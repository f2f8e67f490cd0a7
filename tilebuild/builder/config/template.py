"""A first tile.toml, with guesses at what the kernels take."""

import ast
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from tilebuild.builder.frontend.messages import KernelInfo
from tilebuild.bundle.model import Annotation
from tilebuild.spec.toml import toml_value
from tilebuild.spec.writer import header

_CONSTANTS = {"bool_": [False, True], "float32": [1.0]}
_INDEXED = ("load", "store", "gather", "scatter")


def first_config(package: str, archs: Sequence[str], kernels: Sequence[KernelInfo]) -> str:
    lines = [
        "# What tilebuild compiles. A list is an axis, and a table builds the product of its axes.",
        f"package = {toml_value(package)}  # the bundle goes to its _tilebuild/ directory",
        f"archs = {toml_value(archs)}  # a GPU needs exactly its own",
    ]
    shorts = Counter(kernel.name.name for kernel in kernels)
    for kernel in kernels:
        name = kernel.name
        ranks, args, constants = _ranks(kernel), {}, {}
        for key, note in kernel.parameters.items():
            if note.constant:
                guess = _CONSTANTS.get(kernel.scalars.get(key, ""), [64])
                constants[key] = {"tuple": [64] * len(note.items)} if note.items else guess
            elif key not in kernel.scalars:
                args[key] = _argument(note, ranks.get(key))
        lines += ["", f"# {name}({', '.join(kernel.parameters)})"]
        lines.append(header(name if shorts[name.name] > 1 else name.name))
        if args:
            lines.append(
                '# "T[:, :]" is an array with two axes, and "int32" or "float32" a scalar.'
            )
            lines += [f"args = {toml_value(args)}", 'types = { T = ["float32"] }']
        if constants:
            lines.append("# Every value that callers will pass. Tile sizes are powers of two.")
            lines.append(f"constants = {toml_value(constants)}")
    return "\n".join(lines) + "\n"


def _argument(note: Annotation, rank: int | None) -> str:
    if note.items:
        return f"tuple[{', '.join(['int32'] * len(note.items))}]"
    static = (*note.static_shape, *note.static_strides)
    rank = max([1 if rank is None else rank, *(max(axis + 1, -axis) for axis in static)])
    axes = ("64" if {a, a - rank} & {*note.static_shape} else ":" for a in range(rank))
    return f"T[{', '.join(axes)}]"


def _ranks(kernel: KernelInfo) -> dict[str, int]:
    """The ranks that show in calls such as `ct.load(a, (i, j), ...)`."""
    file, _, line = kernel.location.rpartition(":")
    function = _functions(file).get(int(line))
    nodes: list[Any] = list(ast.walk(function)) if function else []
    values = {ast.unparse(n.targets[0]): n.value for n in nodes if isinstance(n, ast.Assign)}
    ranks: dict[str, int] = {}
    for call in nodes:
        if isinstance(call, ast.Call) and ast.unparse(call.func).endswith(_INDEXED) and call.args:
            named = (k.value for k in call.keywords if k.arg in ("index", "shape"))
            for node in (values.get(ast.unparse(n), n) for n in (*call.args[1:3], *named)):
                if isinstance(node, ast.Tuple):
                    ranks.setdefault(ast.unparse(call.args[0]), len(node.elts))
    return ranks


@lru_cache(maxsize=1)
def _functions(file: str) -> dict[int, ast.FunctionDef]:
    """By the line that each starts on, which is that of its first decorator."""
    try:
        nodes = ast.walk(ast.parse(Path(file).read_bytes()))
    except (OSError, SyntaxError):
        return {}
    functions = (node for node in nodes if isinstance(node, ast.FunctionDef))
    return {min([f.lineno, *(d.lineno for d in f.decorator_list)]): f for f in functions}
