"""From tile.toml and kernel source to a bundle. `build.build` is the way in."""
