"""Timings, which do not belong in tests. docs/measurements.md has the figures."""
