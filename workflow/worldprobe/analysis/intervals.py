"""95% intervals, from a Bayesian bootstrap of whole units with a uniform prior.

A unit is what was drawn independently: an episode, a group of recorded texts, or a structure where the
episodes are renamings of a few structures.

A `Draws` array holds the estimate first, and then its value in each resample. Arithmetic on such
arrays gives the draws of a mean or of a paired difference. A plain bootstrap cannot show an error
that the sample happens to lack, so each resample also weighs one imagined success and one imagined
failure. The estimate never does.
"""

from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
import pandas as pd

from worldprobe.formats.episodes import read_columns
from worldprobe.formats.examples import problem_name
from worldprobe.io.digests import digest

Draws = npt.NDArray[np.float64]
Places = npt.NDArray[np.intp]
UNKNOWN: Draws = np.array([np.nan])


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
    """The weight of each unit in each resample. Equal units get equal weights, so they pair."""

    def __init__(self, units: Mapping[Any, Any], count: int) -> None:
        """`units` gives each episode's unit, and `count` is the number of resamples."""
        self._episodes = pd.Index(list(units))
        names, self._places = np.unique(list(units.values()), return_inverse=True)
        drawn = np.random.default_rng(0).standard_exponential((count, len(names)))
        self.weights = np.vstack([np.ones(len(names)), drawn])

    def places(self, episodes: "pd.Series[str]") -> Places:
        """The place of each episode's unit among the weights. All answers to a problem share it."""
        found = self._episodes.get_indexer(pd.Index(episodes))
        if (found < 0).any():
            found = self._episodes.get_indexer(pd.Index(episodes.map(problem_name)))
        return np.asarray(self._places[found])

    def sums(self, places: Places, values: npt.NDArray[Any]) -> Draws:
        """(draws, columns) from (rows, columns), given the place of each row's unit."""
        totals = np.zeros((self.weights.shape[1], values.shape[1]))
        np.add.at(totals, places, values)
        return np.asarray(self.weights @ totals)

    def imagined(self, name: str, *shape: int) -> Draws:
        """(*shape, draws): the weights of imagined units, which are 0 in the estimate.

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
        success, failure = self.imagined(name, 2) * rows_per_unit(places)
        return ratio(right + success, total + success + failure)


def rows_per_unit(places: Places) -> float:
    """The size of an imagined unit, which is that of a typical real one."""
    return len(places) / max(len(np.unique(places)), 1)


def units_of(split: Path) -> dict[str, str]:
    """The unit of each of a split's episodes, by the episode's name.

    It is the group, if the episodes have groups. It is the structure if the structures come twice or
    more on average, and else the episode.
    """
    episodes = read_columns(split, "episode", "structure", "group", "sample").query("sample == 0")
    if (episodes["group"] != "").all():
        return dict(zip(episodes["episode"], episodes["group"], strict=True))
    structures = episodes["structure"]
    repeats = (structures != "").all() and 2 * structures.nunique() <= len(structures)
    return dict(
        zip(episodes["episode"], structures if repeats else episodes["episode"], strict=True)
    )


@lru_cache(maxsize=2)
def _resamples(units: tuple[tuple[str, str], ...], count: int) -> Resamples:
    return Resamples(dict(units), count)


def resamples_of(split: Path, count: int) -> Resamples:
    """`count` resamples of a split's units. Only the last two are kept, whatever the study's size."""
    return _resamples(tuple(units_of(split).items()), count)
