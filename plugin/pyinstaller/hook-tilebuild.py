"""Collects the bundle of each package in the application, and the source of its kernels."""

from pathlib import Path
from typing import Any

from PyInstaller.utils.hooks import collect_data_files, collect_submodules

from tilebuild.bundle.reader import Bundle
from tilebuild.bundle.storage.codec import DIRECTORY, MANIFEST

# Its compiled modules import one another, which PyInstaller cannot see.
hiddenimports = [*collect_submodules("cuda.bindings"), *collect_submodules("cuda.pathfinder")]


def hook(api: Any) -> None:
    if api.module_graph.find_node("cuda.tile"):
        api.add_datas(collect_data_files("cuda.tile"))
    for node in list(api.module_graph.iter_graph()):
        for location in (Path(folder, DIRECTORY) for folder in node.packagepath or ()):
            if (location / MANIFEST).exists():
                api.add_datas([(str(location), str(Path(*node.identifier.split("."), DIRECTORY)))])
                # A live kernel is recognised by its text, and cuda-tile reads its own too.
                manifest = Bundle(str(location)).manifest
                kernels = (name.module.split(".")[0] for name in manifest.kernels)
                for module in "cuda.tile", *kernels, *manifest.helpers:
                    api.set_module_collection_mode(module, "py")
