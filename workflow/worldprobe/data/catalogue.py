"""Finding a world by its name, or in a user's file."""

import inspect
import runpy
import traceback
from functools import cache
from pathlib import Path
from typing import Any

from worldprobe.errors import InputError, unknown
from worldprobe.worlds import World
from worldprobe.worlds.contract import check_declarations
from worldprobe.worlds.replace.world import WORLDS

BUILT_IN: dict[str, World[Any]] = {world.name: world for world in WORLDS}


def is_file(world: str) -> bool:
    return world.endswith(".py")


def load_world(name: str) -> World[Any]:
    """A built-in world, or the one subclass of World that a Python file defines."""
    if not is_file(name):
        if name not in BUILT_IN:
            raise unknown("world", name, BUILT_IN)
        return BUILT_IN[name]
    path = Path(name)
    if not path.is_file():
        raise InputError(f"the world file {name} does not exist")
    return _from_file(path.resolve(), path.read_bytes())


@cache
def _from_file(path: Path, _source: bytes) -> World[Any]:
    module = "user_world"
    try:
        classes = [
            found
            for found in runpy.run_path(str(path), run_name=module).values()
            if inspect.isclass(found) and issubclass(found, World) and found.__module__ == module
        ]
        leaves = [cls for cls in classes if not cls.__subclasses__()]
        if len(leaves) != 1:
            raise InputError(f"it must define one subclass of World, and defines {len(leaves)}")
        world: World[Any] = leaves[0]()
        check_declarations(world)
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f", line {frame.lineno}" for frame in frames if frame.filename == str(path)]
        kind = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
        raise InputError(f"{path.name}{''.join(lines[-1:])}: {kind}{error}") from None
    return world
