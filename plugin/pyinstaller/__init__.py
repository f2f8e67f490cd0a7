"""Tells PyInstaller where tilebuild's hook is."""

import os


def hook_dirs() -> list[str]:
    return [os.path.dirname(__file__)]
