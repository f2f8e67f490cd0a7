"""Tells kernels apart with no front end: by their source, and the values that they read."""
