"""Features, training, scores and baselines of the probes."""
