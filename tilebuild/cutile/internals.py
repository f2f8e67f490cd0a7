"""Lists the private names that tilebuild uses and that the installed cuda-tile no longer has.

Run it with `python -m tilebuild.cutile.internals`. It reads the names from this package's source.
"""

import ast
import pkgutil
import re
import sys
from collections.abc import Iterator
from pathlib import Path

_HERE = Path(__file__).parent
_PYTHONS = "_asdict", "_field_defaults", "_fields", "_getframe", "_replace"


def moved(folder: str = ".") -> dict[str, str]:
    """Each name that the files under `folder` miss, with a line that uses it."""
    import cuda.tile

    theirs = (file.read_text() for file in Path(cuda.tile.__path__[0]).rglob("*.py"))
    words = {word for text in theirs for word in re.findall(r"\w+", text)}
    found: dict[str, str] = {}
    for file in sorted((_HERE / folder).rglob("*.py")):
        for name, line in _names_in(ast.parse(file.read_text())):
            if not (_resolves(name) if "." in name else name in words):
                found.setdefault(name, f"{file.relative_to(_HERE)}:{line}")
    return {name: where for name, where in found.items() if name.rpartition(".")[0] not in found}


def _names_in(tree: ast.AST) -> Iterator[tuple[str, int]]:
    """Dotted names where the source says whose they are, and otherwise bare ones."""
    imported = {
        alias.asname or alias.name: f"{node.module}.{alias.name}"
        for node in ast.walk(tree)
        if isinstance(node, ast.ImportFrom) and f"{node.module}.".startswith("cuda.tile.")
        for alias in node.names
    }
    ours = {*re.findall(r"(?:self\.|def )(\w+)", ast.unparse(tree)), *_PYTHONS}
    for node in ast.walk(tree):
        match node:
            case ast.Name(name) if name in imported:
                yield imported[name], node.lineno
            case (
                ast.Attribute(ast.Name(owner), name)
                | ast.Tuple([ast.Name(owner), ast.Constant(str(name)), *_])  # a patch
                | ast.Call(_, [ast.Name(owner), ast.Constant(str(name)), *_])
            ) if owner in imported:
                yield f"{imported[owner]}.{name}", node.lineno
            case ast.Attribute(_, name) | ast.Call(
                ast.Name("getattr" | "hasattr"), [_, ast.Constant(str(name)), *_]
            ):
                if re.fullmatch(r"_[A-Za-z]\w+", name) and name not in ours:
                    yield name, node.lineno


def _resolves(name: str) -> bool:
    try:
        pkgutil.resolve_name(name)
    except (ImportError, AttributeError):
        return False
    return True


if __name__ == "__main__":
    missing = moved()
    print(
        *(f"{where}: {name}" for name, where in missing.items()), sep="\n", end="\n" * bool(missing)
    )
    print(f"{len(missing)} names have moved in cuda-tile {sys.modules['cuda.tile'].__version__}")
    sys.exit(bool(missing))
