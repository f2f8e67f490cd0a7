"""Runs a command, and does a job inside each of its Python processes."""
