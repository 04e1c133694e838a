"""The Scorer interface, top-N lists, metrics and the one evaluator."""
