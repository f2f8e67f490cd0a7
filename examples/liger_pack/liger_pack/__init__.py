"""Prebuilt kernels for Liger's cuTile operators. In a checkout, import this before Liger."""

import tilebuild

tilebuild.activate(__name__)
