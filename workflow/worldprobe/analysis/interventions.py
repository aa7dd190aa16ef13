"""The tables of the causal tests."""

import pandas as pd

from worldprobe.formats.arms import IDENTITY, Arm
from worldprobe.formats.trials_tables import TABLES


def build(arms: list[Arm], resamples: int) -> dict[str, pd.DataFrame]:
    return {name: pd.DataFrame(columns=IDENTITY) for name in TABLES}


def causal_verdicts(tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    return pd.DataFrame(columns=[*IDENTITY, "predicate", "causal", "where"])
