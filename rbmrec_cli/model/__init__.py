"""Trained RBMs, and the model that blends them."""
