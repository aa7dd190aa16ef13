"""Finds the task that a dataset names: a recording, a built-in task, or planning in some world."""

import os
from pathlib import Path
from typing import Any

from worldprobe.config import Dataset
from worldprobe.data.tasks.base import Task
from worldprobe.data.tasks.boxes import Boxes
from worldprobe.data.tasks.othello import Othello
from worldprobe.data.tasks.permutations import Permutations
from worldprobe.data.tasks.planning import Planning
from worldprobe.data.tasks.recorded import Recorded
from worldprobe.errors import InputError, unknown
from worldprobe.io.digests import cached_file_digest
from worldprobe.worlds import catalogue as worlds
from worldprobe.worlds.catalogue import WorldRef

TASKS: dict[str, Task[Any]] = {task.name: task for task in (Boxes(), Othello(), Permutations())}
"""The built-in tasks that are not planning, by the name that a dataset's `world` gives."""


def _named_by(dataset: Dataset) -> WorldRef:
    if dataset.recorded:
        return WorldRef(name=dataset.recorded, recorded=True, kinds=dataset.kinds)
    if dataset.world in TASKS:
        return WorldRef(name=dataset.world, options=dataset.options)
    return worlds.named_by(dataset)


def load_task(source: Dataset | WorldRef | str) -> Task[Any]:
    """The task behind a dataset, a reference, a built-in name or the path of a world."""
    ref = _named_by(source) if isinstance(source, Dataset) else WorldRef.model_validate(source)
    if ref.recorded:
        return Recorded(Path(ref.name), ref.kinds)
    if ref.name in TASKS:
        return TASKS[ref.name].with_options(ref.options)
    if not worlds.is_file(ref.name) and ref.name not in worlds.NAMES:
        raise unknown("world", ref.name, [*worlds.NAMES, *TASKS])
    return Planning(worlds.load_world(ref))


def reference(dataset: Dataset) -> WorldRef:
    """The dataset's task, with the user's files behind it as they are now."""
    ref = _named_by(dataset)
    if ref.recorded:
        if not (found := cached_file_digest(Path(ref.name))):
            raise InputError(f"there is no file {ref.name}")
        return ref.model_copy(update={"files": {os.path.relpath(ref.name): found}})
    return worlds.reference(dataset) if load_task(ref).world else ref
