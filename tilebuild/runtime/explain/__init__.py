"""Words misses and slow layouts, and the tile.toml lines that cure them."""
