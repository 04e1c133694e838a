"""Simple recommenders to judge a model by."""
