"""Where one model holds each fact and where it uses it, as the report's first screen sums it up."""

from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd

from worldprobe.analysis import effects, verdicts
from worldprobe.analysis.interventions import causal_verdicts
from worldprobe.analysis.rows import Tables

SITES = {
    "mention": "the words that state it",
    "state": "the state before an action",
    "verb": "the action's verb",
    "action": "the action's words",
}
METHODS = {
    "patch": "copying the states",
    "swap": "swapping the fact's code",
    "das": "swapping a trained subspace",
    "steer": "steering",
    "erase": "erasing the fact's code",
}
SOURCES = {"state": "the state", "entity": "the entities' tokens", "both": "the two together"}
_HELD = (verdicts.HELD, verdicts.PARTLY)


class Standing(NamedTuple):
    """What is known of one fact in one model."""

    predicate: str
    gloss: str
    source: str
    """The first source that holds the fact at all, and else `state`."""
    verdict: str
    layer: int | None
    sensitivity: int | None
    use: str
    """The interventions' verdict, or "" if the fact was not tested."""
    use_site: str
    use_layer: int | None

    @property
    def is_held(self) -> bool:
        return self.verdict in _HELD

    @property
    def is_effective(self) -> bool:
        """Whether some intervention on it changes the action."""
        return self.use in (effects.USED, effects.PASSES)


def _whole(value: object) -> int | None:
    return None if pd.isna(value) else int(value)  # type: ignore[call-overload]


def glosses(rows: pd.DataFrame) -> "pd.Series[str]":
    """Each row's fact in words. The tables of earlier releases have only its name."""
    return rows.get("gloss", rows["predicate"])


def glosses_by_name(tables: Tables) -> dict[str, str]:
    """The words for each probed predicate of these tables."""
    return dict(zip(tables["recovery"]["predicate"], glosses(tables["recovery"]), strict=True))


def standings(tables: Tables) -> Iterator[Standing]:
    """The facts of one model's tables, in their order."""
    causal = {row["predicate"]: row for row in causal_verdicts(dict(tables)).to_dict("records")}
    judged = tables["verdicts"].assign(gloss=glosses)
    if only_tested := [name for name in causal if name not in set(judged["predicate"])]:
        unprobed = {"predicate": only_tested, "gloss": only_tested, "source": "state"}
        judged = pd.concat([judged, pd.DataFrame(unprobed | {"verdict": verdicts.NOT_PROBED})])
    for name, rows in judged.groupby("predicate", sort=False):
        held = rows[rows["verdict"].isin(_HELD)]
        row, use = (held if len(held) else rows).iloc[0], causal.get(name, {})
        yield Standing(
            str(name),
            row["gloss"],
            row["source"],
            row["verdict"],
            _whole(row["layer"]),
            _whole(row["sensitivity"]),
            use.get("causal", ""),
            use.get("site", ""),
            _whole(use.get("layer")),
        )
