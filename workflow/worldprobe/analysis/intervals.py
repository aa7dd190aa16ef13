"""95% intervals, from a Bayesian bootstrap of whole episodes with a uniform prior.

A `Draws` array holds the estimate first, and then its value in each resample. Arithmetic on such
arrays gives the draws of a mean or of a paired difference. A plain bootstrap cannot show an error
that the sample happens to lack, so each resample also weighs one imagined success and one imagined
failure. The estimate never does.
"""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
import pandas as pd

from worldprobe.formats.episodes import EPISODES
from worldprobe.io.digests import digest

Draws = npt.NDArray[np.float64]
Places = npt.NDArray[np.intp]


def ratio(numerator: Any, denominator: Any) -> Draws:
    """The quotient, or NaN where the denominator is not positive."""
    return np.asarray(numerator / np.where(denominator > 0, denominator, np.nan))


def mean(values: Any, axis: int = 0) -> Draws:
    """The mean of what is not NaN."""
    array = np.asarray(values, float)
    return ratio(np.nansum(array, axis), np.isfinite(array).sum(axis))


def interval(draws: Draws) -> tuple[float, float]:
    """The middle 95% of the resamples, both where they lie and when centred on the estimate.

    The prior pulls every part of a mean the same way, so the first alone could miss the estimate.
    """
    resampled = draws[1:][np.isfinite(draws[1:])]
    if not len(resampled) or np.isnan(draws[0]):
        return np.nan, np.nan
    low, middle, high = np.quantile(resampled, [0.025, 0.5, 0.975])
    return low + min(draws[0] - middle, 0), high + max(draws[0] - middle, 0)


def columns(
    name: str, draws: Draws, scale: float = 100, limits: tuple[float, float] = (-np.inf, np.inf)
) -> dict[str, float]:
    """The columns `name`, `name_low` and `name_high`, with the interval kept within `limits`."""
    low, high = np.clip(interval(draws), *limits)
    return {name: scale * draws[0], f"{name}_low": scale * low, f"{name}_high": scale * high}


def rate_columns(name: str, draws: Draws) -> dict[str, float]:
    """The columns of a rate, from 0 to 100."""
    return columns(name, draws, limits=(0, 1))


def difference_columns(name: str, draws: Draws) -> dict[str, float]:
    """The columns of a difference between two rates."""
    return columns(name, draws, limits=(-1, 1))


def spread(values: Any) -> float:
    """The standard deviation over seeds, as a rate."""
    return 100 * float(np.std(values, ddof=1)) if len(values) > 1 else np.nan


class Resamples:
    """The weight of each episode in each resample. Equal episodes get equal weights, so they pair."""

    def __init__(self, episodes: Sequence[str], count: int) -> None:
        self.episodes = pd.Index(sorted(episodes))
        drawn = np.random.default_rng(0).standard_exponential((count, len(self.episodes)))
        self.weights = np.vstack([np.ones(len(self.episodes)), drawn])

    def places(self, episodes: "pd.Series[str]") -> Places:
        return np.asarray(self.episodes.get_indexer(pd.Index(episodes)))

    def sums(self, places: Places, values: npt.NDArray[Any]) -> Draws:
        """(draws, columns) from (rows, columns), given the place of each row's episode."""
        totals = np.zeros((len(self.episodes), values.shape[1]))
        np.add.at(totals, places, values)
        return np.asarray(self.weights @ totals)

    def imagined(self, name: str, *shape: int) -> Draws:
        """(*shape, draws): the weights of imagined episodes, which are 0 in the estimate.

        Two quantities that are compared need different names, or their priors would cancel.
        """
        rng = np.random.default_rng(int(digest(name), 16))
        weights = rng.standard_exponential((*shape, len(self.weights)))
        weights[..., 0] = 0
        return weights

    def average(self, episodes: "pd.Series[str]", values: Any, weights: Any = 1) -> Draws:
        """The sum of `values` over that of `weights`, with no prior. For a rate, use `share`."""
        both = np.column_stack(np.broadcast_arrays(np.asarray(values, float), weights))
        return ratio(*self.sums(self.places(episodes), both).T)

    def share(self, episodes: "pd.Series[str]", hits: Any, name: str) -> Draws:
        """The share of the rows that are hits."""
        places = self.places(episodes)
        both = np.column_stack([np.asarray(hits, float), np.ones(len(places))])
        right, total = self.sums(places, both).T
        success, failure = self.imagined(name, 2) * rows_per_episode(places)
        return ratio(right + success, total + success + failure)


def rows_per_episode(places: Places) -> float:
    """The size of an imagined episode, which is that of a typical real one."""
    return len(places) / max(len(np.unique(places)), 1)


@lru_cache(maxsize=2)
def _resamples(episodes: tuple[str, ...], count: int) -> Resamples:
    return Resamples(episodes, count)


def resamples_of(split: Path, count: int) -> Resamples:
    """The resamples of a split's episodes. Only the last two are kept, whatever the study's size."""
    names = pd.read_parquet(split / EPISODES, columns=["episode"])["episode"]
    return _resamples(tuple(names), count)
