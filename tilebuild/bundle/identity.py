"""The name of a kernel."""

import re


class KernelId(str):
    """`module:name`, or `module:name(n=2)` for the kernel that a factory makes from `n=2`.

    It is the text that bundles, reports and the public API show, parsed once.
    """

    module: str
    name: str
    arguments: str | None  # a factory's, as tile.toml spells them

    def __new__(cls, text: str) -> "KernelId":
        parts = re.fullmatch(r"([^:]*):([^(]*)(?:\((.*)\))?", text, re.DOTALL)
        if not parts:
            raise ValueError(f"{text!r} is not of the form module:name")
        self = super().__new__(cls, text)
        self.module, self.name, self.arguments = parts.groups()
        return self

    @classmethod
    def of(cls, module: str, name: str, arguments: str | None = None) -> "KernelId":
        return cls(f"{module}:{name}" + ("" if arguments is None else f"({arguments})"))

    @property
    def definition(self) -> "KernelId":
        """The kernel or the factory, as a table of tile.toml names it."""
        return self.of(self.module, self.name)

    @property
    def local_name(self) -> str:
        return self.removeprefix(f"{self.module}:")

    @property
    def file_stem(self) -> str:
        """The name in characters that suit a file or a symbol."""
        return re.sub(r"[^A-Za-z0-9_]", "_", self.name)[:80]


def is_test_module(module: str) -> bool:
    """A library may have its tests inside its package."""
    return bool(re.search(r"\.(tests?|conftest|test_\w*|\w*_test)\.", f"{module}."))
