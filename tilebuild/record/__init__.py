"""Watches the launches of a command, for `tilebuild record` and `tilebuild coverage`."""
