"""Finds the world that a dataset names: a built-in one, a PDDL domain, or a user's Python file.

Jobs are handed a `WorldRef`, which names the world and identifies its files by their content.
"""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import BaseModel, JsonValue, model_validator

from worldprobe.config import Dataset
from worldprobe.config.values import Kind
from worldprobe.errors import InputError, unknown
from worldprobe.io.digests import digest, file_digest
from worldprobe.worlds import World, scripts
from worldprobe.worlds.pddl import files as pddl
from worldprobe.worlds.replace.world import WORLDS

BUILT_IN: dict[str, World[Any]] = {world.name: world for world in WORLDS}
NAMES = (*BUILT_IN, *pddl.BUILT_IN)
"""The names of all worlds that come with worldprobe."""


class WorldRef(BaseModel, frozen=True):
    """All that is needed to load a world or another task. A bare name or path is read as one too."""

    name: str
    """The name of a built-in world, or the path of a file."""
    templates: str | None = None
    problems: tuple[str, ...] = ()
    terse: bool = False
    """Whether the dataset has `wording: terse`."""
    recorded: bool = False
    """Whether the file is a recording of texts. `kinds` is then the dataset's."""
    kinds: dict[str, Kind] = {}
    options: dict[str, JsonValue] = {}
    """The dataset's `options`, for a built-in task that is not planning."""
    files: dict[str, str] = {}
    """The digest of each of the user's files that the world depends on."""
    packaged: str = ""
    """One digest of the files that come with worldprobe, whose paths differ among installations."""

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, data: object) -> object:
        return {"name": data} if isinstance(data, str) else data


def is_file(world: str) -> bool:
    """Whether a dataset's `world` is the path of a user's file, and not a built-in world's name."""
    return world.endswith(".py") or world.lower().endswith(".pddl")


def _files_named_in(option: object) -> Iterator[Path]:
    """The files that a world's options name. A library may read them without Python's `open`."""
    if isinstance(option, dict | list):
        for item in option.values() if isinstance(option, dict) else option:
            yield from _files_named_in(item)
    elif isinstance(option, str) and os.path.isfile(option):  # noqa: PTH113 (Path raises on long text)
        yield Path(option)


def named_by(dataset: Dataset) -> WorldRef:
    """The dataset's world, without the digests of its files."""
    return WorldRef(
        name=dataset.world,
        templates=dataset.templates,
        problems=dataset.problems,
        terse=dataset.wording == "terse",
    )


def reference(dataset: Dataset) -> WorldRef:
    """The dataset's world, with its files as they are now."""
    ref = named_by(dataset)
    load_world(ref)
    if ref.name.endswith(".py"):
        options = [dataset.options, *(lesson.options for lesson in dataset.curriculum)]
        named = {file: file_digest(file) for file in _files_named_in(options)}
        digests = scripts.load(Path(ref.name)).files | named
    else:
        digests = {} if ref.name in BUILT_IN else dict(_pddl_files(ref).digests())
    ours = [own for file, own in digests.items() if file.is_relative_to(pddl.PACKAGED)]
    theirs = (file for file in digests if not file.is_relative_to(pddl.PACKAGED))
    return ref.model_copy(
        update={
            "files": {os.path.relpath(file): digests[file] for file in theirs},
            "packaged": digest(ours) if ours else "",
        }
    )


def load_world(world: WorldRef | str) -> World[Any]:
    """The world behind a reference, a built-in world's name or a path."""
    ref = WorldRef.model_validate(world)
    if not is_file(ref.name):
        if ref.name not in NAMES:
            raise unknown("world", ref.name, NAMES)
    elif not Path(ref.name).is_file():
        raise InputError(f"the world file {ref.name} does not exist")
    if ref.name not in BUILT_IN and not ref.name.endswith(".py"):
        return _pddl_files(ref).load()
    if ref.templates or ref.problems:
        raise InputError(f"`templates` and `problems` are for a PDDL domain, not for {ref.name}")
    found = BUILT_IN.get(ref.name) or scripts.load(Path(ref.name)).world
    return found.tersely() if ref.terse else found


def _pddl_files(ref: WorldRef) -> pddl.Files:
    return pddl.find(ref.name, ref.templates, ref.problems)
