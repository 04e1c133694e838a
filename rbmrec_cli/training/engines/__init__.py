"""The two implementations of a CD-k step: the PyTorch definition, and its Numba twin."""
