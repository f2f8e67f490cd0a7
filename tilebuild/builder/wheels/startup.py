"""The files that make an installed wheel activate its bundle. Python runs them at start-up."""

import textwrap

from tilebuild.builder.config.settings import Settings
from tilebuild.bundle.model import Manifest
from tilebuild.bundle.storage.parts import folder_of

# It imports nothing until a program asks for cuda-tile.
_WATCHER = """\
class Finder:
    def find_spec(self, name, path=None, target=None):
        if name != 'cuda.tile' or vars(self):
            return None
        self.has_run = True
        import importlib.util, warnings
        try:
            from tilebuild.runtime.live.automatic import on_import
        except ImportError as error:
            return warnings.warn(f'tilebuild: the JIT stays in use: {error}', RuntimeWarning)
        on_import(PACKAGE)
        return importlib.util.find_spec(name)
sys.meta_path.insert(0, Finder())
"""


def files_for(settings: Settings) -> dict[str, bytes]:
    """By their paths in the wheel."""
    return files_of(settings.package) if settings.activate else {}


def files_of(package: str, suffix: str = "") -> dict[str, bytes]:
    """The .pth comes first, and `verify` expects its bytes in the wheels of earlier releases too.

    From 3.15 on, Python calls what the .start names and passes over the .pth (PEP 829).
    """
    code, stem = _WATCHER.replace("PACKAGE", repr(package)), f"_tilebuild_{package}{suffix}"
    module = stem.replace(".", "_")
    function = f"import sys\n\n\ndef start():\n{textwrap.indent(code, '    ')}"
    return {
        f"{stem}.pth": f"import sys; exec({code!r}, {{'sys': sys}})\n".encode(),
        f"{stem}.start": f"{module}:start\n".encode(),
        f"{module}.py": function.encode(),
    }


def files_of_part(manifest: Manifest, arch: str) -> dict[str, bytes]:
    """A part's folder is last on the path, so it is imported only if the package is not there."""
    folder = {
        f"_tilebuild_{manifest.package}_{arch}_path.pth": f"{folder_of(manifest.parts[arch])}\n"
    }
    own = files_of(manifest.package, f"_{arch}") if manifest.activates else {}
    return own | {name: text.encode() for name, text in folder.items()}
