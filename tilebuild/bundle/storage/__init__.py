"""The files of a bundle: their JSON, their compression, and writing them."""
