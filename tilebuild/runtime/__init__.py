"""Loads a bundle, chooses a variant for a call and launches it."""
