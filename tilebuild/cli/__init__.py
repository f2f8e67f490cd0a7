"""The `tilebuild` command. Each module has a `configure` and a `run` for one subcommand."""
