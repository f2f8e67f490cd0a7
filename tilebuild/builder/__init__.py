"""From tile.toml and the kernels' source to a bundle. `entry.build` is the way in."""
