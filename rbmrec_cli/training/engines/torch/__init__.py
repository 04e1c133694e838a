"""The PyTorch engine, for any device. It is the definition that the Numba kernels must match."""
