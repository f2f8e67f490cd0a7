"""Puts the pretend GPU in place in this process. Each library is patched once it is imported."""

import importlib
import os
import sys
from functools import partial

from tilebuild.imports import after_import
from tilebuild.pretend import bindings, driver
from tilebuild.pretend.cards import Card
from tilebuild.pretend.cupy.finder import CupyFinder
from tilebuild.pretend.machine import Machine, StandIn

_PARTS = {"torch": "torch.setup", "cuda.tile": "tile", "triton": "triton", "cuda.core": "core"}


def install(card: Card, cupy: bool = True) -> Machine:
    machine = StandIn.machine = Machine(card)
    # Whatever finds its own way to a real card finds none, and so cannot answer for the wrong one.
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    os.environ["TORCHDYNAMO_DISABLE"] = "1"  # torch.compile runs the function as it is
    os.environ["JAX_PLATFORMS"] = "cpu"
    driver.install(machine)
    bindings.install(machine)
    for library, part in _PARTS.items():
        after_import(library, partial(_install_part, part, machine))
    after_import("numpy.testing", _install_checks)
    if cupy:
        sys.meta_path.insert(0, CupyFinder(machine))
    return machine


def _install_checks() -> None:
    importlib.import_module("tilebuild.pretend.checks").install()


def _install_part(part: str, machine: Machine) -> None:
    importlib.import_module(f"tilebuild.pretend.{part}").install(machine)
