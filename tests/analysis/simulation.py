"""Simulated probes whose true recovery is known exactly."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class Population:
    """Episodes of a few steps, which share their class and the probe's luck."""

    frequencies: tuple[float, ...]
    skills: tuple[float, ...]
    """For each class, the chance that the probe knows it. Otherwise it guesses by the frequencies."""
    kind: str = "class"
    episodes: int = 200
    steps: int = 3

    def with_skills(self, skills):
        return replace(self, skills=skills)

    def scores(self):
        """The probe's, from its confusion matrix, and RANDOM's, whose macro-F1 is 1 / classes."""
        p, skill = np.array(self.frequencies), np.array(self.skills)
        joint = p[:, None] * (np.diag(skill) + np.outer(1 - skill, p))
        if self.kind == "class":
            return np.mean(2 * joint.diagonal() / (p + joint.sum(0))), 1 / len(p)
        return joint.trace(), p @ p

    def recovery(self):
        score, random = self.scores()
        return (score - random) / (1 - random)

    def truth(self, rng):
        return rng.choice(len(self.frequencies), self.episodes, p=self.frequencies)

    def predictions(self, rng, truth):
        knows = rng.random(self.episodes) < np.array(self.skills)[truth]
        rows = {
            "episode": np.arange(self.episodes),
            "truth": truth,
            "predicted": np.where(knows, truth, self.truth(rng)),
            "chance": np.array(self.frequencies)[truth],
        }
        steps = {name: np.repeat(values, self.steps) for name, values in rows.items()}
        return pd.DataFrame(steps | {"seed": 0, "slot": 0, "per_candidate": 0.0, "bits": 0.0})
