"""Whole files or none, digests, locks and progress."""
