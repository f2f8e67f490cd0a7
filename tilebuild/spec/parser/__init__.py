"""From tile.toml's text to the model. Input is checked here, once, with messages that say where."""
