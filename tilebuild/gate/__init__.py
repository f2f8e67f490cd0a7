"""`coverage`: runs a command against a bundle, and counts what was served."""
