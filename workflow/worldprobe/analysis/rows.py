"""How rows name their arm, and how they become tables."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pandas as pd

from worldprobe.formats.arms import IDENTITY, Arm
from worldprobe.formats.subject import LOSS

Row = dict[str, Any]
Tables = Mapping[str, pd.DataFrame]
_WHOLE_NUMBERS = (
    "step",
    "layer",
    "width",
    "depth",
    "seeds",
    "cases",
    "train_episodes",
    "structures",
)


def identified(arms: Iterable[Arm]) -> list[tuple[Row, Arm]]:
    """Each arm with the columns that open its rows.

    A kept checkpoint may be the final step of training, which is then listed once.
    """
    distinct = {}
    for arm in arms:
        identity = {name: getattr(arm, name) for name in IDENTITY}
        if arm.in_series and arm.step is None and (tuned := arm.runs[0].subject.tuned):
            identity["step"] = len(pd.read_csv(tuned / LOSS))
        distinct[tuple(identity.values())] = identity, arm
    return list(distinct.values())


def table(rows: Sequence[Row], first: Sequence[str] = (), last: Sequence[str] = ()) -> pd.DataFrame:
    """The rows under the identifying columns, then those in `first`, and then the others.

    The columns in `first` and in `last` are there even if no row has them.
    """
    found = pd.DataFrame(rows)
    found = found.reindex(columns=list(dict.fromkeys([*IDENTITY, *first, *found, *last])))
    found = found.astype({name: "str" for name in IDENTITY if name != "step"})
    return found.astype({name: "Int64" for name in _WHOLE_NUMBERS if name in found})


def latest(rows: pd.DataFrame) -> pd.DataFrame:
    """The rows that are in no series of checkpoints, or at the last step of theirs."""
    steps = rows["step"].fillna(-1)
    return rows[steps == steps.groupby([rows["experiment"], rows["adaptation"]]).transform("max")]


def of_arm(tables: Tables, arm: Mapping[Any, Any]) -> dict[str, pd.DataFrame]:
    """Each table's rows for the arm that a row names. Of a series, they are the last step's."""
    found = {name: rows for name, rows in tables.items() if "adaptation" in rows}
    return {
        name: latest(
            rows[
                (rows["experiment"] == arm["experiment"])
                & (rows["adaptation"] == arm["adaptation"])
            ]
        )
        for name, rows in found.items()
    }
