"""Every touch of cuda-tile's internals. Importing this package does not import cuda-tile."""
