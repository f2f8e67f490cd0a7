"""The language of tile.toml: its typed model, its parser, its writer and the layout ladder."""
