"""What `verify`, `doctor` and `split` check of a distribution."""
