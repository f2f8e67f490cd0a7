"""cuda-tile's front end and the author's modules, which run in processes apart from the build's.

`pool` is the build's side. `worker` is the other side, and it alone imports the rest.
"""
