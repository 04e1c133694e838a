"""Dataset and model files, and the folders that hold them."""
