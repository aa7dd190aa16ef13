"""Scores, RANDOM and recovery, for the estimate and for every bootstrap resample at once.

A `Draws` array holds the estimate first, and then its value in each resample of whole episodes.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt
import pandas as pd

Draws = npt.NDArray[np.float64]


def ratio(numerator: Any, denominator: Any) -> Draws:
    """NaN where the denominator is not positive."""
    return np.asarray(numerator / np.where(denominator > 0, denominator, np.nan))


def mean(values: Any, axis: int = 0) -> Draws:
    """The mean of what is not NaN."""
    array = np.asarray(values, float)
    return ratio(np.nansum(array, axis), np.isfinite(array).sum(axis))


def recovery_rate(score: Any, floor: Any) -> Draws:
    """Section 5's normalisation, from 0 to 1."""
    return ratio(np.maximum(score - floor, 0), np.round(1 - floor, 9))


def interval(draws: Draws) -> tuple[float, float]:
    """The 95% percentile interval, widened if need be to contain the estimate."""
    resampled = draws[1:][np.isfinite(draws[1:])]
    if not len(resampled) or np.isnan(draws[0]):
        return np.nan, np.nan
    low, high = np.quantile(resampled, [0.025, 0.975])
    return min(low, draws[0]), max(high, draws[0])


class Resamples:
    """How often each resample takes each episode. Equal episodes get equal draws, so they pair."""

    def __init__(self, episodes: Sequence[str], count: int) -> None:
        self.episodes = pd.Index(sorted(episodes))
        n = len(self.episodes)
        drawn = np.random.default_rng(0).multinomial(n, np.full(n, 1 / n), count)
        self.weights = np.vstack([np.ones(n), drawn])

    def sums(self, places: npt.NDArray[np.intp], values: npt.NDArray[Any]) -> Draws:
        """(draws, columns) from (rows, columns), given the place of each row's episode."""
        totals = np.zeros((len(self.episodes), values.shape[1]))
        np.add.at(totals, places, values)
        return np.asarray(self.weights @ totals)

    def average(self, episodes: "pd.Series[str]", values: Any, weights: Any = 1) -> Draws:
        columns = np.column_stack(np.broadcast_arrays(np.asarray(values, float), weights))
        return ratio(*self.sums(self.episodes.get_indexer(pd.Index(episodes)), columns).T)


@dataclass(frozen=True)
class Scores:
    """Means over slots and seeds."""

    score: Draws
    random: Draws
    per_candidate: Draws
    bits: Draws
    by_seed: Draws
    """The estimate of each seed's score."""

    @classmethod
    def pooled(cls, runs: Sequence["Scores"]) -> "Scores":
        fields = ("score", "random", "per_candidate", "bits")
        means = [mean([getattr(run, field) for run in runs]) for field in fields]
        return cls(*means, np.concatenate([run.by_seed for run in runs]))  # type: ignore[call-arg]

    @property
    def recovery(self) -> Draws:
        return recovery_rate(self.score, self.random)


def _macro_f1(
    resamples: Resamples, places: npt.NDArray[np.intp], truth: Any, predicted: Any, chance: Any
) -> tuple[Draws, Draws]:
    """Over the classes that are present, for the probe and for RANDOM's expected counts."""
    classes, first = np.unique(truth, return_index=True)
    true, said = truth[:, None] == classes, predicted[:, None] == classes
    present, claimed, hits = np.split(
        resamples.sums(places, np.hstack([true, said, true & said])), 3, 1
    )
    absent = np.where(present > 0, 0, np.nan)
    rate, total = chance[first], present.sum(1, keepdims=True)
    f1 = ratio(2 * hits, present + claimed)
    expected = ratio(2 * present * rate, present + total * rate)
    return mean(f1 + absent, 1), mean(expected + absent, 1)


def score(kind: str, predictions: pd.DataFrame, resamples: Resamples) -> Scores:
    """Macro-F1 for classes, accuracy for choices, and exact match for sets."""
    places = resamples.episodes.get_indexer(pd.Index(predictions["episode"]))
    truth, predicted = np.split(
        pd.factorize(pd.concat([predictions["truth"], predictions["predicted"]]))[0], 2
    )
    numbers = predictions[["chance", "per_candidate", "bits"]].to_numpy(float)
    values = np.column_stack([np.ones(len(places)), truth == predicted, numbers])
    by_seed: dict[Any, list[Draws]] = {}
    for key, rows in predictions.groupby(["seed", "slot"]).indices.items():
        sums = resamples.sums(places[rows], values[rows]).T
        means = ratio(sums[1:], sums[0])
        if kind == "class":
            means[:2] = _macro_f1(
                resamples, places[rows], truth[rows], predicted[rows], numbers[rows, 0]
            )
        by_seed.setdefault(key[0], []).append(means)
    missing = [np.full((4, len(resamples.weights)), np.nan)]
    seeds = np.array([mean(slots) for slots in by_seed.values()] or missing)
    return Scores(*mean(seeds), seeds[:, 0, 0])  # type: ignore[call-arg]
