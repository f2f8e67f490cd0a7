"""Answers `ct.tune.exhaustive_search` from the candidates and timings that were shipped."""
