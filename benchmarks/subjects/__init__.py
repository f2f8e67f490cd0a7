"""The kernels and the commands that the sections measure."""
