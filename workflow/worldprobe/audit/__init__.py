"""Checking a world's abstractions against their definitions."""
