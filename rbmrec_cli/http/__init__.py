"""A model over HTTP. A route parses its request, calls the `Recommender` and writes JSON."""
