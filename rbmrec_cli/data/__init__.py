"""Interactions, ids, the catalogue and splits, in NumPy alone."""
