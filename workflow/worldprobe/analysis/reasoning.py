"""From when in a trace a fact is held, and from when it is written."""

from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd

from worldprobe.analysis.verdicts import HELD, PARTLY


class Course(NamedTuple):
    """One fact over one model's traces. The points are percentages of a trace, or None for never."""

    gloss: str
    held: int | None
    """The first point at which it is held or partly held."""
    is_partly: bool
    """Whether it is only partly held at that point."""
    written: int | None
    """The first point at which the words alone give it away."""

    @property
    def is_held_before_written(self) -> bool:
        return self.held is not None and (self.written is None or self.held < self.written)


def _first(rows: pd.DataFrame) -> int | None:
    return int(rows["progress"].min()) if len(rows) else None


def courses(reasoning: pd.DataFrame) -> Iterator[Course]:
    """The course of each fact in one model's rows of reasoning.csv."""
    for _, rows in reasoning.groupby("predicate", sort=False):
        held, fully = (_first(rows[rows["verdict"].isin(v)]) for v in ([HELD, PARTLY], [HELD]))
        yield Course(rows["gloss"].iloc[0], held, held != fully, _first(rows[rows["written"]]))
