"""Serves `@ct.kernel` objects from bundles: matching, `activate` and searches."""
