"""Timings, which do not belong in tests. docs/speed.md has the figures."""
