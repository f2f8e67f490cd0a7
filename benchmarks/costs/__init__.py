"""The sections that measure what tilebuild itself costs: to build, to start and to launch."""
