"""The baseline `linear`: logistic regression on what the paper's probe sees."""

import warnings
from collections.abc import Iterator

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from worldprobe.formats.dumps import Floats
from worldprobe.probes.features import Features
from worldprobe.probes.predictions import best_on_validation
from worldprobe.probes.targets import Bools, Targets
from worldprobe.probes.vectors import Ints

STRENGTHS = (1e-3, 3e-2, 1.0)
"""The values of scikit-learn's C. Each fit starts from the one before, and validation chooses."""
MAX_NUMBERS = 2**28
"""The most numbers, 1 GB of them, that are trained on. Beyond it, fewer states are taken."""
_BLOCK = 1024


class _Inputs:
    """Standardised rows: h for a class, and h, e and h * e for each candidate."""

    def __init__(self, targets: Targets, features: Features) -> None:
        self.vectors = [v for v in (features.h, features.e) if v]
        self.moments = [v.moments(targets.split("probe")) for v in self.vectors]
        self.width = features.size * (3 if features.e else 1)

    def blocks(self, states: Ints, options: Ints) -> Iterator[tuple[slice, Floats]]:
        for start in range(0, len(states), _BLOCK):
            part = slice(start, start + _BLOCK)
            places = (states[part],), (states[part], options[part])
            h, *e = (
                (vectors.take(vectors.rows[place]) - mean) / deviation
                for vectors, (mean, deviation), place in zip(
                    self.vectors, self.moments, places, strict=False
                )
            )
            yield part, np.hstack([h, e[0], h * e[0]]) if e else h

    def matrix(self, states: Ints, options: Ints) -> Floats:
        rows = np.empty((len(states), self.width), np.float32)
        for part, block in self.blocks(states, options):
            rows[part] = block
        return rows


def _path(rows: Floats, labels: Ints, classes: int) -> tuple[Floats, Floats]:
    """The weights (strengths, classes, width) and the biases (strengths, classes) of the logits."""
    weights = np.zeros((len(STRENGTHS), classes, rows.shape[1]), np.float32)
    biases = np.full((len(STRENGTHS), classes), -1e9, np.float32)
    present = np.unique(labels)
    biases[:, present] = 0
    model = LogisticRegression(warm_start=True, tol=1e-3, max_iter=50)
    for i, strength in enumerate(STRENGTHS if len(present) > 1 else ()):
        # Stopping early regularises too, and validation judges the result either way.
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model.set_params(C=strength).fit(rows, labels)
        fitted = present[-len(model.coef_) :]  # of two classes, only the second has weights
        weights[i, fitted], biases[i, fitted] = model.coef_, model.intercept_
    return weights, biases


def _slot_logits(targets: Targets, inputs: _Inputs, slot: int) -> Floats:
    """(strengths, held-out states, options)"""
    by_class = targets.kind == "class"
    offered = targets.valid[:, [slot]] if by_class else targets.mask[:, slot]
    train = np.random.default_rng(0).permutation(np.flatnonzero(targets.split("probe")))
    train = np.sort(train[offered[train].sum(1).cumsum() * inputs.width <= MAX_NUMBERS])
    row, option = np.nonzero(offered[train])
    truth = targets.truth[train[row], slot]
    labels = truth.argmax(1) if by_class else truth[np.arange(len(row)), option].astype(np.int64)
    classes = truth.shape[1] if by_class else 2
    weights, biases = _path(inputs.matrix(train[row], option), labels, classes)

    held_out = np.flatnonzero(~targets.split("probe"))
    logits = np.zeros((len(STRENGTHS), len(held_out), truth.shape[1]), np.float32)
    row, option = np.nonzero(offered[held_out])
    for part, block in inputs.blocks(held_out[row], option):
        scores = block @ weights.transpose(0, 2, 1) + biases[:, None]
        if by_class:
            logits[:, row[part]] = scores
        else:
            logits[:, row[part], option[part]] = scores[..., 1] - scores[..., 0]
    return logits


def linear_answers(targets: Targets, features: Features) -> Bools:
    """(held-out states, slots, options): the answers of one regression for each slot."""
    inputs = _Inputs(targets, features)
    logits = [_slot_logits(targets, inputs, slot) for slot in range(len(targets.slots))]
    return best_on_validation(targets, np.stack(logits, 2))
