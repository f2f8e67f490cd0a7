"""Finds the modules that make kernels by reading a package's source. Nothing is imported."""

import ast
import os
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from tilebuild.bundle.identity import KernelId

_KERNEL = "cuda.tile.kernel"
_MOST_MEANINGS = 200  # `x = x.y` would go on for ever


class Scan(NamedTuple):
    modules: list[str]  # that make kernels, or have a function that does
    factories: list[str]  # those functions, as module:name
    imports: dict[Path, set[str]]  # the top-level names that each file imports
    kernels: dict[KernelId, list[KernelId]]  # by function, the variables and factories that have it


def kernel_modules(directory: Path, package: str) -> list[str]:
    return scan(directory, package).modules


def unnamed_files(directory: Path) -> list[Path]:
    """Files with kernels that no import statement can name."""
    named = {path for _, path in _sources(directory, "")}
    return sorted(
        path for path in directory.rglob("*.py") if path not in named and has_kernel(path)
    )


def has_kernel(path: Path) -> bool:
    module = _ScannedModule("file", path)
    uses = (use.split(".")[1:] for uses in module.uses.values() for use in uses)
    meanings = (
        ".".join([name, *rest]) for first, *rest in uses for name in module.aliases.get(first, ())
    )
    return _KERNEL in meanings


def scan(directory: Path, package: str) -> Scan:
    """`directory` may be the file of a lone module."""
    modules = [_ScannedModule(name, path) for name, path in _sources(directory, package)]
    aliases = {f"{m.name}.{key}": value for m in modules for key, value in m.aliases.items()}
    stars = {module.name: module.stars for module in modules}

    def resolve(name: str) -> set[str]:
        """All that a dotted name may stand for, through imports and assignments."""
        found, queue = {name}, [name]
        while queue and len(found) < _MOST_MEANINGS:
            parts = queue.pop(0).split(".")
            for end in range(len(parts), 0, -1):
                starred = (
                    f"{s}.{parts[end - 1]}" for s in stars.get(".".join(parts[: end - 1]), ())
                )
                for target in (*aliases.get(".".join(parts[:end]), ()), *starred):
                    if (meaning := ".".join([target, *parts[end:]])) not in found:
                        found.add(meaning)
                        queue.append(meaning)
                if ".".join(parts[: end - 1]) in stars:
                    break  # the rest is the name of a module, whatever its package calls so
        return found

    meanings = {use: resolve(use) for m in modules for uses in m.uses.values() for use in uses}
    # A function that calls ct.kernel is a factory or a decorator, and so is one that calls that.
    makers = {_KERNEL}
    while (
        new := {
            f"{module.name}.{scope}"
            for module in modules
            for scope, uses in module.uses.items()
            if scope and any(meanings[use] & makers for use in uses)
        }
        - makers
    ):
        makers |= new
    found = sorted(
        module.name
        for module in modules
        if module.broken
        or any(
            meanings[use] & ({_KERNEL} if scope else makers)
            for scope, uses in module.uses.items()
            for use in uses
        )
    )
    called = {meaning for m in modules for use in m.uses.get("", ()) for meaning in meanings[use]}
    factories = [
        f"{module.name}:{scope}"
        for module in modules
        for scope, uses in module.uses.items()
        if scope and f"{module.name}.{scope}" not in called
        if any(_KERNEL in meanings[use] for use in uses)
    ]
    functions = {f"{m.name}.{name}": KernelId.of(m.name, name) for m in modules for name in m.defs}
    kernels: dict[KernelId, list[KernelId]] = {}
    for module in modules:
        for maker, given, holder in module.makings:
            if meanings[f"{module.name}.{maker}"] & makers:
                fits = (
                    functions.get(x) for name in given for x in resolve(f"{module.name}.{name}")
                )
                if function := next(filter(None, fits), None):
                    names = kernels.setdefault(function, [])
                    names += [KernelId.of(module.name, holder)] * bool(holder)
    imports = {module.path: module.imports for module in modules}
    return Scan(found, sorted(factories), imports, kernels)


def _sources(directory: Path, package: str) -> Iterator[tuple[str, Path]]:
    yield from [(package, directory)] * directory.is_file()
    for folder, folders, files in os.walk(directory):
        folders[:] = [name for name in folders if name.isidentifier()]
        for file in files:
            stem = file.removesuffix(".py")
            if stem != file and stem.isidentifier() and stem != "__main__":
                parts = [package, *Path(folder).relative_to(directory).parts, stem]
                yield ".".join(parts).removesuffix(".__init__"), Path(folder, file)


class _ScannedModule:
    def __init__(self, name: str, path: Path) -> None:
        self.name, self.path = name, path
        self.imports: set[str] = set()
        self.aliases: dict[str, set[str]] = {}
        self.stars: list[str] = []
        self.uses: dict[str, set[str]] = {}  # by top-level function; "" is what runs at import
        self.broken = False
        self.defs: set[str] = set()  # the qualified names of its functions
        # What may make a kernel: a callee, the functions it may be given, and who gets the result.
        self.makings: list[tuple[str, list[str], str]] = []
        self._parent = name if path.name == "__init__.py" else name.rpartition(".")[0]
        source = path.read_bytes() if path.is_file() else b""
        try:
            with warnings.catch_warnings(action="ignore"):
                tree = ast.parse(source)
        except (SyntaxError, ValueError):
            self.broken = b"kernel" in source  # importing it then reports the error
            return
        self._visit(tree, "")
        self._find_makings(tree, [], "")

    def _find_makings(self, node: ast.AST, outer: list[str], holder: str) -> None:
        """`outer` has the prefixes of the qualified names that are visible, the innermost first."""
        prefix = outer[0] if outer else ""
        if isinstance(node, ast.FunctionDef):
            self.defs.add(own := prefix + node.name)
            for maker in filter(None, map(_callee, node.decorator_list)):
                self.makings.append((maker, [own], holder or own))
            outer, holder = [f"{own}.<locals>.", *outer], holder or own
        elif isinstance(node, ast.ClassDef):
            outer = [f"{prefix}{node.name}.", *outer]
        elif isinstance(node, ast.Assign | ast.AnnAssign) and not holder:
            holder = _dotted(node.targets[0] if isinstance(node, ast.Assign) else node.target) or ""
        elif isinstance(node, ast.Call) and node.args:
            callee, given = _callee(node.func), _dotted(node.args[0])
            if callee and given:
                self.makings.append((callee, [start + given for start in (*outer, "")], holder))
        for child in ast.iter_child_nodes(node):
            self._find_makings(child, outer, holder)

    def _visit(self, node: ast.AST, scope: str) -> None:
        if isinstance(node, ast.Import):
            for alias in node.names:
                top = alias.name.partition(".")[0]
                self.imports.add(top)
                self._alias(alias.asname or top, alias.name if alias.asname else top)
        elif isinstance(node, ast.ImportFrom):
            above = self._parent.rsplit(".", node.level - 1)[0] if node.level else ""
            origin = ".".join(filter(None, (above, node.module)))
            self.imports.add(origin.partition(".")[0])
            for alias in node.names:
                if alias.name == "*":
                    self.stars.append(origin)
                else:
                    self._alias(alias.asname or alias.name, f"{origin}.{alias.name}")
        elif isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name):
            # The value itself, or the function and arguments of a call such as partial(ct.kernel).
            call = node.value
            for value in [call.func, *call.args] if isinstance(call, ast.Call) else [call]:
                if (name := _dotted(value)) and not scope:
                    self._alias(node.targets[0].id, f"{self.name}.{name}")

        runs = [node.func, *node.args] if isinstance(node, ast.Call) else []
        for used in filter(None, map(_dotted, [*runs, *getattr(node, "decorator_list", ())])):
            self.uses.setdefault(scope, set()).add(f"{self.name}.{used}")
        body = node.body if isinstance(node, ast.FunctionDef) and not scope else []
        for child in ast.iter_child_nodes(node):
            self._visit(child, getattr(node, "name", "") if child in body else scope)

    def _alias(self, name: str, target: str) -> None:
        self.aliases.setdefault(name, set()).add(target)


def _callee(node: ast.AST) -> str | None:
    """The `f` of `f` or of `f(option=1)`."""
    return _dotted(node.func if isinstance(node, ast.Call) else node)


def _dotted(node: ast.AST) -> str | None:
    if isinstance(node, ast.Attribute):
        start = _dotted(node.value)
        return start and f"{start}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else None
