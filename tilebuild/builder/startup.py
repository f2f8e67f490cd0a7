"""The file that makes an installed wheel activate its bundle. Python runs it at start-up."""

from tilebuild.builder.config.settings import Settings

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


def file_name(settings: Settings) -> str:
    return f"_tilebuild_{settings.package}.pth"


def files_for(settings: Settings) -> dict[str, bytes]:
    """By their paths in the wheel."""
    return files_of(settings.package) if settings.activate else {}


def files_of(package: str) -> dict[str, bytes]:
    """`verify` expects these bytes in the wheels of earlier releases too."""
    code = _WATCHER.replace("PACKAGE", repr(package))
    return {f"_tilebuild_{package}.pth": f"import sys; exec({code!r}, {{'sys': sys}})\n".encode()}
