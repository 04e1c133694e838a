"""Metrics, and the one evaluator of models and baselines."""
