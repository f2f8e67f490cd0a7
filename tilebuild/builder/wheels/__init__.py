"""Wheels: their files, what activates them, what says how they were made, and splitting them."""
