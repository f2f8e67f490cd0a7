"""CuPy on the pretend GPU: NumPy arrays that say that they are on it. CuPy need not be there."""
