"""The stage `label`: every predicate at every probed state."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from worldprobe.config import Split
from worldprobe.data.tasks.base import Marked, Task
from worldprobe.data.tasks.catalogue import load_task
from worldprobe.errors import under, unknown
from worldprobe.formats.episodes import TOGETHER, Episode, in_chunks, stream_episodes
from worldprobe.formats.labels import LABELS, Declaration, column, write_declarations
from worldprobe.worlds import Predicate
from worldprobe.worlds.base import PlanError
from worldprobe.worlds.catalogue import WorldRef
from worldprobe.worlds.faults import blaming_the_world

_COLUMNS = ("split", "episode", "step", "action", "history", "taken", "entities", "changed")


def slots_of(predicate: Predicate, state: Any) -> list[Any]:
    """A predicate's label in a state, as a list of slots."""
    try:
        value = predicate.read(state)
    except PlanError:  # a model's own actions can lead where no plan is found
        value = None
    slots = list(value or ()) if predicate.slotted else [value]
    if predicate.kind == "set":
        return [None if slot is None else sorted(set(slot)) for slot in slots]
    return slots


def label_episode(
    task: Task[Any], predicates: Sequence[Predicate], episode: Episode
) -> Iterator[dict[str, Any]]:
    """The row of labels.parquet for each of the episode's marks, without its split."""
    if episode.positions:
        yield from label_states(task, predicates, episode, task.states(episode))


def label_states(
    task: Task[Any],
    predicates: Sequence[Predicate],
    episode: Episode,
    states: Iterable[Marked[Any]],
) -> Iterator[dict[str, Any]]:
    """The same for any of the episode's states."""
    start = task.start(episode)
    at_start = {p.name: slots_of(p, start) for p in predicates}
    entities = json.dumps({kind: list(names) for kind, names in task.entities(episode).items()})
    for step, state, action, history in states:
        values = {p.name: slots_of(p, state) for p in predicates}
        changed = {
            name: []
            if slots == at_start[name]
            else [i for i, slot in enumerate(slots) if [slot] != at_start[name][i : i + 1]]
            for name, slots in values.items()
        }
        yield {
            "episode": episode.episode,
            "step": step,
            "action": action,
            # The history baseline finds entities in actions by the names that the text gives them.
            "history": json.dumps([task.with_entity_names(past) for past in history]),
            "taken": json.dumps(list(history)),
            "entities": entities,
            "changed": json.dumps(changed),
            **{column(name): json.dumps(slots) for name, slots in values.items()},
        }


def predicates_of(task: Task[Any], slots: Mapping[str, int]) -> list[Predicate]:
    """The task's predicates, padded to the numbers of slots that the config sets."""
    return [replace(p, slots=slots.get(p.name, p.slots)) for p in task.declare()]


@blaming_the_world()
def label(
    out: Path,
    world: WorldRef,
    episodes: dict[Split, Path],
    slots: dict[str, int],
    required: Sequence[str] = (),
) -> None:
    """Writes the labels of the probed splits, and the declarations of their predicates.

    Args:
        out: The job's folder.
        world: The task.
        episodes: The folder of each split.
        slots: The number of slots of each padded predicate, where the config sets one.
        required: The predicates that the config names, if only the data can show that they exist.
    """
    task = load_task(world)
    predicates = predicates_of(task, slots)
    names = [predicate.name for predicate in predicates]
    with under("probe.predicates"):
        for name in (name for name in required if name not in names):
            raise unknown("predicate", name, names)
    rows = (
        {"split": split, **row}
        for split, folder in episodes.items()
        for episode in stream_episodes(folder)
        for row in label_episode(task, predicates, episode)
    )
    types = dict.fromkeys([*_COLUMNS, *map(column, names)], pa.string()) | {"step": pa.int64()}
    with pq.ParquetWriter(out / LABELS, pa.schema(types)) as writer:
        for batch in in_chunks(rows, 8 * TOGETHER):
            writer.write_table(pa.Table.from_pylist(batch, writer.schema))
    write_declarations(out, [Declaration.model_validate(predicate) for predicate in predicates])
