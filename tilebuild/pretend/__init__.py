"""A GPU that is not there, for `record`, `coverage` and a build's imports.

Host code runs and sees the card; no kernel is compiled or run. The runtime never imports this.
"""
