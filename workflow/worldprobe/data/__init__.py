"""Sampling, splits and labels, and the formats in which stages meet."""
