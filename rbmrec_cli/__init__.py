"""A recommender built on Restricted Boltzmann Machines."""

__version__ = "1.0.0"
