"""The figure and the report's section on the causal tests."""

from typing import Any

import pandas as pd
from matplotlib.figure import Figure


def draw(tables: dict[str, pd.DataFrame], dataset: str) -> tuple[pd.DataFrame, Figure]:
    """The rows and the figure `interventions-{dataset}`, for a dataset in interventions.csv."""
    raise NotImplementedError


def section(tables: dict[str, pd.DataFrame]) -> dict[str, Any]:
    """What templates/interventions.html reads as `interventions`. Empty if nothing was tested."""
    return {}
