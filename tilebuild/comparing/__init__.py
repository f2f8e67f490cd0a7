"""`tilebuild compare`, inside the watched process."""
