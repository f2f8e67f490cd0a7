"""A project's settings, where its package lies, and a first tile.toml for it."""
