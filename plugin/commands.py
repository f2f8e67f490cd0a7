"""A `build` sub-command that makes the bundle, and a `bdist_wheel` that tags and checks it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from setuptools import Command

from tilebuild.builder.config.settings import FILE_NAME, Settings, load_settings
from tilebuild.builder.entry import build
from tilebuild.builder.wheels import sbom, startup
from tilebuild.builder.wheels.wheel import Wheel
from tilebuild.bundle.reader import Bundle
from tilebuild.bundle.storage.codec import DIRECTORY, MANIFEST
from tilebuild.bundle.storage.writer import write_bundle, write_in_place
from tilebuild.console import Console, say
from tilebuild.errors import ConfigError, Error
from tilebuild.files import write_whole

from . import leftovers

NAME = "build_tile_kernels"


def attach(distribution: Any) -> None:
    """Subclass whichever commands the project ends up with."""
    if NAME in distribution.cmdclass:
        return
    base = distribution.get_command_class("build")
    steps = [*base.sub_commands, (NAME, None)]
    wheel = distribution.get_command_class("bdist_wheel")
    editable = distribution.get_command_class("editable_wheel")
    distribution.cmdclass = {
        **distribution.cmdclass,
        NAME: BuildTileKernels,
        "build": type("build", (_Build, base), {"sub_commands": steps}),
        "bdist_wheel": type("bdist_wheel", (_Wheel, wheel), {}),
        "editable_wheel": type("editable_wheel", (_Editable, editable), {}),
    }


@contextmanager
def _without_traceback() -> Iterator[None]:
    try:
        yield
    except Error as error:
        raise SystemExit(f"tilebuild: error: {error}") from None


class BuildTileKernels(Command):
    command_name = NAME
    description = "compile the cuTile kernels that tile.toml lists"
    editable_mode = False  # setuptools sets it
    build_lib: Any

    def initialize_options(self) -> None:
        self.build_lib = None

    def finalize_options(self) -> None:
        self.set_undefined_options("build_py", ("build_lib", "build_lib"))

    @cached_property
    def settings(self) -> Settings:
        with _without_traceback():
            return load_settings(Path(FILE_NAME))

    def bundle_under(self, root: str) -> Path:
        return Path(root, *self.settings.package.split("."), DIRECTORY)

    def run(self) -> None:
        with _without_traceback():
            source = self._source()
            if self.editable_mode:
                self._build(source, source / DIRECTORY, None)
                return
            copies = self._copies()
            for copy in copies:
                # A bundle that was built in place has been copied along, and is removed here.
                if copy.parent.name == DIRECTORY:
                    copy.unlink(missing_ok=True)
            location, base = self.bundle_under(self.build_lib), self._command("build").build_base
            leftovers.remember(base, copies)
            names = self._build(source, location, Path(self.build_lib))
            for name in startup.files_of(self.settings.package):
                Path(self.build_lib, name).unlink(missing_ok=True)
            others = {
                Path(self.build_lib, n): x for n, x in startup.files_for(self.settings).items()
            }
            for path, data in others.items():
                write_whole(path, data)
            leftovers.remember(base, [*copies, *others, *(location / name for name in names)])

    def _build(self, source: Path, location: Path, built: Path | None) -> list[str]:
        result = build(self.settings, source, Console(), built=built)
        if built:
            write_bundle(location, result.files)
        else:
            write_in_place(location, result.files, result.settings)
        say(result.summary(location))
        return list(result.files)

    def _copies(self) -> list[Path]:
        """The files that build_py wrote. It leaves alone one that is its own source."""
        pairs = self._command("build_py").get_output_mapping().items()
        return [Path(new) for new, old in pairs if Path(new).resolve() != Path(old).resolve()]

    def _command(self, name: str) -> Any:
        return self.get_finalized_command(name)

    def get_source_files(self) -> list[str]:
        files = [os.path.relpath(path) for path in self.settings.files]
        if outside := [file for file in files if file.startswith(os.pardir + os.sep)]:
            raise SystemExit(
                f"tilebuild: error: {FILE_NAME}: include: an sdist cannot hold {outside[0]}; "
                "move it into the project"
            )
        return files

    def get_outputs(self) -> list[str]:
        built = self.bundle_under(self.build_lib)
        return list(self.get_output_mapping()) or [str(file) for file in sorted(built.glob("*"))]

    def get_output_mapping(self) -> dict[str, str]:
        files = sorted((self._source() / DIRECTORY).glob("*")) if self.editable_mode else []
        return {str(self.bundle_under(self.build_lib) / file.name): str(file) for file in files}

    def _source(self) -> Path:
        package, packages = self.settings.package, self.distribution.packages or []
        if not any(f"{name}.".startswith(f"{package}.") for name in packages):
            raise ConfigError(
                f"{FILE_NAME}: package: {package!r} is not among the packages that this project "
                f"installs; choose from: {', '.join(sorted(packages)) or 'none'}"
            )
        return Path(self._command("build_py").get_package_dir(package))


class _Build:
    """Mixed into build."""

    build_base: str
    build_lib: str
    distribution: Any

    def run(self) -> None:
        if not self.distribution.have_run.get("build_py"):
            leftovers.remove(self.build_base, self.build_lib)
        super().run()  # type: ignore[misc]


class _Editable:
    """Mixed into editable_wheel, which takes no file from a build step."""

    dist_dir: str
    distribution: Any

    def run(self) -> None:
        super().run()  # type: ignore[misc]
        settings = self.distribution.get_command_obj(NAME).settings
        if files := startup.files_for(settings):
            path = max(Path(self.dist_dir).glob("*.editable-*.whl"), key=os.path.getmtime)
            write_whole(path, Wheel(path).changed((), files, settings.platform_tag))


class _Wheel:
    """Mixed into bdist_wheel."""

    bdist_dir: str
    distribution: Any

    def get_tag(self) -> tuple[str, str, str]:
        python, abi, platform = super().get_tag()  # type: ignore[misc]
        settings = self._kernels().settings
        host = settings.host
        if platform == "any":
            return python, abi, settings.platform_tag
        if not platform.endswith(host):
            raise SystemExit(
                f"tilebuild: error: the wheel is for {platform}, but its kernels would be for "
                f"{host} hosts. Set TILEBUILD_HOST to the wheel's CPU."
            )
        return python, abi, platform

    def write_wheelfile(self, folder: str, *args: Any, **keywords: Any) -> None:
        kernels = self._kernels()
        is_whole = (kernels.bundle_under(self.bdist_dir) / MANIFEST).exists()
        # An editable wheel gets its kernels in a later step.
        is_editable = "editable_wheel" in self.distribution.commands
        if not is_editable and not (is_whole and self.distribution.have_run.get(NAME)):
            raise SystemExit(
                f"tilebuild: error: the wheel would lack its kernels, since `{NAME}` did not run. "
                "A custom `build` command must call super().run(), and --skip-build cannot be used."
            )
        super().write_wheelfile(folder, *args, **keywords)  # type: ignore[misc]
        if not is_editable:
            manifest, own = (
                Bundle(str(kernels.bundle_under(self.bdist_dir))).manifest,
                self.distribution,
            )
            (file := Path(folder, sbom.FILE)).parent.mkdir(exist_ok=True)
            write_whole(
                file, sbom.sbom_of(manifest, own.get_name(), own.get_version(), manifest.archs)
            )

    def _kernels(self) -> BuildTileKernels:
        kernels: BuildTileKernels = self.distribution.get_command_obj(NAME)
        return kernels
