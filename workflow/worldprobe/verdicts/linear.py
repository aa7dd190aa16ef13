"""The linear reader: ridge regression from a source's vectors to a fact.

From the state alone it has an output for each slot and name, where a name is a class, a number's
component, an entity or a tuple of entities. So it reads only names that recur. With the candidates'
own vectors it has an output for each slot, which scores one candidate at a time, whatever its name.
"""

from collections import Counter
from itertools import combinations
from math import isqrt

import numpy as np
from scipy import sparse

from worldprobe.data.facts import MAX_NAMES
from worldprobe.formats.dumps import Floats
from worldprobe.probes.features import Features
from worldprobe.probes.predictions import best_on_validation
from worldprobe.probes.targets import Answers, Bools, Targets
from worldprobe.probes.vectors import Ints, Vectors
from worldprobe.verdicts.ridge import PENALTIES, Ridge, principal_axes, standardised

MAX_NUMBERS = 2**25
"""Training takes a random part of the states where all their inputs would be more numbers."""
PRODUCTS = 1024
"""About so many products of the members' principal components describe a tuple."""
CUTS = (0.5, 0.4, 0.3, 0.2, 0.15, 0.1, 0.05)
"""A set has the candidates that score above a cut. Ridge shrinks scores, so low cuts are tried."""
_BLOCK = 2048


def outputs_by_name(targets: Targets) -> tuple[Ints, sparse.csr_array]:
    """The output of each (state, slot, option), and the true (states, outputs) values.

    The `MAX_NAMES` names that are most often true get outputs. The last output of each slot stands
    for all the others, and is never true.
    """
    states, slots, options = targets.truth.shape
    is_true = targets.truth.any(1) & targets.split("probe")[:, None]
    counts = Counter(targets.options[i][k] for i, k in zip(*np.nonzero(is_true), strict=True))
    numbers = {name: n for n, (name, _) in enumerate(counts.most_common(MAX_NAMES))}
    names = np.full((states, options), len(numbers))
    for row, own in zip(names, targets.options, strict=True):
        row[: len(own)] = [numbers.get(name, len(numbers)) for name in own]
    outputs = np.arange(slots)[:, None] * (len(numbers) + 1) + names[:, None]
    true = np.nonzero(targets.truth * (names < len(numbers))[:, None])
    values = targets.truth[true].astype(np.float32), (true[0], outputs[true])
    return outputs, sparse.csr_array(values, shape=(states, slots * (len(numbers) + 1)))


class _Products:
    """Products of the vectors of a tuple's members. No sum of them can say what goes with what."""

    def __init__(self, entities: Vectors, train: Bools) -> None:
        self._table = entities.table
        self._pairs = list(combinations(range(entities.rows.shape[2]), 2))
        rows = np.setdiff1d(entities.rows[train], [-1])
        sample = np.random.default_rng(0).permutation(rows)[: 2 * _BLOCK]
        scaled, self._mean, deviation = standardised(self._table[sample])
        _, axes = principal_axes(scaled)
        self._axes = axes[:, : isqrt(PRODUCTS // len(self._pairs))] / deviation[:, None]

    def take(self, rows: Ints) -> list[Floats]:
        """For each pair of places, the (tuples, products) of the (tuples, members) rows."""
        distinct, places = np.unique(rows, return_inverse=True)
        components = (self._table[distinct] - self._mean) @ self._axes * (distinct >= 0)[:, None]
        parts = components[places.reshape(rows.shape)]
        return [
            (parts[:, a, :, None] * parts[:, b, None]).reshape(len(rows), -1)
            for a, b in self._pairs
        ]


class _Inputs:
    """An example's inputs: the state's vector h, or the candidate's e, or else e and h * e."""

    def __init__(self, features: Features, train: Bools) -> None:
        self._h, self._e = h, e = features.h, features.e
        self._moments = [vectors.moments(train) for vectors in (h, e)] if h and e else []
        is_relation = e is not None and e.rows.ndim == 3 and e.rows.shape[2] > 1
        self._products = _Products(e, train) if e and is_relation else None

    def take(self, states: Ints, options: Ints) -> Floats:
        """(examples, width)"""
        h = self._h.take(self._h.rows[states]) if self._h else None
        if self._e is None:
            assert h is not None
            return h
        rows = self._e.rows[states, options]
        parts = [e := self._e.take(rows)]
        if h is not None:
            (h_mean, h_deviation), (e_mean, e_deviation) = self._moments
            parts.append((h - h_mean) / h_deviation * (e - e_mean) / e_deviation)
        return np.hstack(parts + (self._products.take(rows) if self._products else []))


class LinearReader:
    """Reads any fact that has the same states and candidates as the one it was made for."""

    def __init__(self, targets: Targets, features: Features) -> None:
        is_train = targets.split("probe")
        self._by_name, self._inputs = features.e is None, _Inputs(features, is_train)
        offered = np.ones((len(is_train), 1), bool) if self._by_name else targets.offered
        states, options = np.nonzero(offered)
        width = self._inputs.take(states[:1], options[:1]).shape[1]
        order = np.random.default_rng(0).permutation(np.flatnonzero(is_train))
        fits = offered[order].sum(1).cumsum() * width <= MAX_NUMBERS
        trained, held_out = np.isin(states, order[fits]), ~is_train[states]
        self._train = states[trained], options[trained]
        self._held_out = states[held_out], options[held_out]
        self._ridge = Ridge(self._inputs.take(*self._train))

    def _scores(self, targets: Targets) -> Floats:
        """(penalties, held-out states, slots, options)"""
        if self._by_name:
            outputs, true = outputs_by_name(targets)
            fit = self._ridge.fit(true[self._train[0]])
        else:
            true_slots = targets.truth[self._train[0], :, self._train[1]]
            fit = self._ridge.fit(sparse.csr_array(true_slots.astype(np.float32)))
        held_out = np.flatnonzero(~targets.split("probe"))
        scores = np.zeros((len(held_out), len(PENALTIES), *targets.truth.shape[1:]), np.float32)
        for start in range(0, len(self._held_out[0]), _BLOCK):
            states, options = (part[start : start + _BLOCK] for part in self._held_out)
            predicted = fit.predict(self._inputs.take(states, options))
            places = np.searchsorted(held_out, states)
            if self._by_name:
                scores[places] = np.take_along_axis(predicted[:, :, None], outputs[states, None], 3)
            else:
                scores[places, :, :, options] = predicted
        return scores.swapaxes(0, 1)

    def answers(self, targets: Targets) -> Answers:
        """The answers for the held-out states, from the fit that is best on validation."""
        return decided(targets, self._scores(targets))


def decided(targets: Targets, scores: Floats) -> Answers:
    """The answers that (fits, held-out states, slots, options) regression scores stand for."""
    variants: list[np.ndarray] = [scores]
    if targets.kind == "set":
        variants = [scores - cut for cut in CUTS]
    if targets.kind == "class":
        # A rare class seldom has the highest score, so it is also tried in its own deviations.
        rates = targets.rates()
        variants.append((scores - rates) / np.sqrt(np.maximum(rates * (1 - rates), 1e-9)))
    return best_on_validation(targets, np.concatenate(variants))
