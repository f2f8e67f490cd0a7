"""Child processes, and how they are stopped."""
