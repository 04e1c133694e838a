"""The members and the terms, and the model that blends them. All of it is NumPy."""
