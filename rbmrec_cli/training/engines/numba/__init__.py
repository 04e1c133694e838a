"""The CPU engine: Numba twins of the PyTorch chains and update, tested against them."""
