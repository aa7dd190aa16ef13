"""Sampling, labels, verdicts on answers, and pairs for interventions."""
