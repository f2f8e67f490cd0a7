"""From tile.toml's tables to the variants of each kernel and arch.

`entry` gathers the calls and the front end's answers about them. From those, `planner` makes a
variant for each need. It is pure: it reads no file and starts no process.
"""
