"""References to worlds, and finding the world behind one."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel, model_validator

from worldprobe.config import Dataset
from worldprobe.errors import InputError, unknown
from worldprobe.io.digests import file_digest
from worldprobe.worlds import World, scripts
from worldprobe.worlds.replace.world import WORLDS

BUILT_IN: dict[str, World[Any]] = {world.name: world for world in WORLDS}


class WorldRef(BaseModel, frozen=True):
    """All that is needed to load a world. A bare name or path is read as a reference too."""

    name: str
    """The name of a built-in world, or the path of a file."""
    templates: str | None = None
    problems: tuple[str, ...] = ()
    files: dict[str, str] = {}
    """The digest of each of the user's files that the world depends on."""

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, data: object) -> object:
        return {"name": data} if isinstance(data, str) else data


def is_file(world: str) -> bool:
    return world.endswith(".py")


def reference(dataset: Dataset) -> WorldRef:
    """The dataset's world, with its files as they are now."""
    ref = WorldRef(name=dataset.world, templates=dataset.templates, problems=dataset.problems)
    load_world(ref)
    files = scripts.load(Path(ref.name)).files if is_file(ref.name) else ()
    return ref.model_copy(update={"files": {str(file): file_digest(file) for file in files}})


def load_world(world: WorldRef | str) -> World[Any]:
    name = WorldRef.model_validate(world).name
    if not is_file(name):
        if name not in BUILT_IN:
            raise unknown("world", name, BUILT_IN)
        return BUILT_IN[name]
    if not Path(name).is_file():
        raise InputError(f"the world file {name} does not exist")
    return scripts.load(Path(name)).world
