"""The measurements behind docs/benchmarks.md and docs/textbook.md: `python -m benchmarks -h`."""
