"""The CD-k trainer and its two engines."""
