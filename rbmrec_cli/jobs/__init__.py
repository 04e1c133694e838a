"""Whole jobs, with their guards. They print nothing: remarks go to a `note` callback."""
