"""The variant model and the on-disk format: all that the builder and the runtime share."""
