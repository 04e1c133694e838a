"""Using a stored model: lists, reasons, predictions and neighbours. NumPy alone."""
