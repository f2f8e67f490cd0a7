"""From tile.toml's tables to the variants of each kernel and arch."""
