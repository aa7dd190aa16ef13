"""What a probe sees: a vector for the state, and one for each candidate."""

import json
import re
from collections import Counter
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import numpy.typing as npt
import pandas as pd

from worldprobe.errors import InputError
from worldprobe.formats.dumps import Dump, Floats
from worldprobe.formats.labels import Declaration
from worldprobe.probes.targets import Targets

Ints = npt.NDArray[np.int64]
MAX_HISTORY_FEATURES = 512


@dataclass(frozen=True)
class Vectors:
    """Rows of a table, which may be on disk. A batch reads only its own."""

    table: Floats
    rows: Ints
    """(states,) for h, or (states, options) for e, with -1 where there is no candidate."""

    def moments(self, train: npt.NDArray[np.bool_]) -> tuple[Floats, Floats]:
        """The mean and standard deviation over the training states."""
        rows = self.rows[train].ravel()
        rows = rows[rows >= 0]
        sums = np.zeros((2, self.table.shape[1]))
        for start in range(0, len(rows), 4096):
            block = self.table[rows[start : start + 4096]].astype(np.float64)
            sums += block.sum(0), np.square(block).sum(0)
        mean, square = sums / len(rows)
        deviation = np.sqrt(np.maximum(square - mean**2, 0))
        constant = deviation <= 1e-6 * np.maximum(np.abs(mean), 1)
        return mean.astype(np.float32), np.where(constant, 1, deviation).astype(np.float32)


@dataclass(frozen=True)
class Features:
    h: Vectors | None
    e: Vectors | None

    @property
    def size(self) -> int:
        return int(next(v for v in (self.h, self.e) if v).table.shape[1])


def probed_states(labels: pd.DataFrame, dump: Dump) -> pd.DataFrame:
    """The labelled states that were dumped, with a column of rows for each role."""
    steps = dump.index[dump.index["role"].isin(("state", "verb"))].reset_index(names="row")
    rows = steps.pivot(index=["episode", "step"], columns="role", values="row").reset_index()
    return labels.merge(rows, on=["episode", "step"])


def role_of(predicate: Declaration, states: pd.DataFrame) -> str:
    return predicate.position if predicate.position in states else "state"


def candidate_rows(targets: Targets, dump: Dump) -> Ints:
    """(states, options): each candidate's row of the dump."""
    entities = dump.index[dump.index["role"] == "entity"]
    row_of = dict(
        zip(zip(entities["episode"], entities["name"], strict=True), entities.index, strict=True)
    )
    rows = np.full((len(targets.states), targets.truth.shape[2]), -1)
    for i, (episode, names) in enumerate(
        zip(targets.states["episode"], targets.options, strict=True)
    ):
        try:
            rows[i, : len(names)] = [row_of[episode, name] for name in names]
        except KeyError as error:
            raise InputError(f"the prompt has no Mention of the candidate {error}") from None
    return rows


def word_vectors(dump: Dump, candidates: Ints) -> Vectors:
    return Vectors(
        dump.words(), np.where(candidates < 0, -1, dump.index["word"].to_numpy()[candidates])
    )


@lru_cache(maxsize=100_000)
def _template(action: str, names: tuple[str, ...]) -> tuple[str, frozenset[str]]:
    """An action with its entities blanked, and those entities."""
    present = sorted((name for name in names if name in action), key=len, reverse=True)
    if not present:
        return action, frozenset()
    pattern = rf"(?<!\w)(?:{'|'.join(map(re.escape, present))})(?!\w)"
    return re.sub(pattern, "_", action), frozenset(re.findall(pattern, action))


def history_features(targets: Targets, with_verb: bool) -> Features:
    """The actions so far, and no model: how often each kind occurred, and how long ago.

    A candidate's vector holds the same for the actions that name it. `with_verb` adds the next
    action's verb, for probes that are read after it.
    """
    bags: list[Counter[str]] = []
    h_rows = np.zeros(len(targets.states), np.int64)
    e_rows = np.full((len(targets.states), targets.truth.shape[2]), -1)
    columns = (targets.states[name] for name in ("history", "entities", "action"))
    for i, (history, entities, action) in enumerate(zip(*columns, strict=True)):
        names = tuple(name for kind in json.loads(entities).values() for name in kind)
        events = [_template(past, names) for past in reversed(json.loads(history))]
        keyed = [
            ((template, f"{age} {template}"), named) for age, (template, named) in enumerate(events)
        ]
        h_rows[i] = len(bags)
        bags.append(Counter(key for keys, _ in keyed for key in keys))
        bags[-1].update([f"length {len(events)}", *[f"next {action.split()[0]}"] * with_verb])
        for k, name in enumerate(targets.options[i] if targets.kind != "class" else ()):
            e_rows[i, k] = len(bags)
            bags.append(Counter(key for keys, named in keyed if name in named for key in keys))
    common = Counter(key for row in h_rows[targets.split("probe")] for key in bags[row])
    place = {key: j for j, (key, _) in enumerate(common.most_common(MAX_HISTORY_FEATURES))}
    table = np.zeros((len(bags), len(place)), np.float32)
    for row, bag in enumerate(bags):
        for key in bag.keys() & place.keys():
            table[row, place[key]] = bag[key]
    return Features(
        Vectors(table, h_rows), None if targets.kind == "class" else Vectors(table, e_rows)
    )
