"""A world that a user wrote in Python, and the files that it reads or imports."""

import inspect
import os
import runpy
import sys
import sysconfig
import traceback
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from worldprobe.errors import InputError
from worldprobe.io.digests import file_digest
from worldprobe.worlds import World
from worldprobe.worlds.contract import check_declarations, check_world
from worldprobe.worlds.faults import MODULE

_NOT_THE_USERS: tuple[str | Path, ...] = (
    *(sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib")),
    *("/dev", "/proc", "/sys", "/etc", "/usr/share", Path(__file__).parent.parent),
)


class Script(NamedTuple):
    world: World[Any]
    files: dict[Path, str]
    """The digest of the script, and of each file of the user's that it was seen to use."""


_scripts: dict[Path, Script] = {}
_recordings: list[set[Path]] = []


def _record_reading(event: str, arguments: tuple[Any, ...]) -> None:
    if _recordings and event == "open":
        file, _, flags = arguments
        if not isinstance(file, int) and flags & os.O_ACCMODE == os.O_RDONLY:
            _recordings[-1].add(Path(os.fsdecode(file)))


def _is_the_users(file: Path) -> bool:
    foreign = any(file.resolve().is_relative_to(Path(root).resolve()) for root in _NOT_THE_USERS)
    return not foreign and file.is_file() and file.suffix != ".pyc"


def load(path: Path) -> Script:
    """The one subclass of World that the file defines. It runs again only after an edit."""
    known = _scripts.get(path.resolve())
    if known and all(f.is_file() and file_digest(f) == d for f, d in known.files.items()):
        return known
    if not _scripts:
        sys.addaudithook(_record_reading)  # Python has no way to remove it again
    before, writes_no_bytecode = set(sys.modules), sys.dont_write_bytecode
    sys.dont_write_bytecode = True
    if (folder := str(path.resolve().parent)) not in sys.path:
        sys.path.append(folder)
    _recordings.append({path})
    try:
        world = _run(path.resolve())
        with suppress(Exception):  # a faulty world is for `check` and `synthesize` to report
            list(check_world(world, {}, count=1))  # some files are read only when they are needed
    finally:
        used, sys.dont_write_bytecode = _recordings.pop(), writes_no_bytecode
    for name in set(sys.modules) - before:
        if (file := getattr(sys.modules[name], "__file__", None)) and _is_the_users(Path(file)):
            used.add(Path(file))
            del sys.modules[name]  # so that the next load sees an edit, and lists the file again
    # Relative paths, so that a study folder can be moved.
    files = sorted({Path(os.path.relpath(file)) for file in used if _is_the_users(file)})
    _scripts[path.resolve()] = Script(world, {file: file_digest(file) for file in files})
    return _scripts[path.resolve()]


def _run(path: Path) -> World[Any]:
    try:
        classes = [
            found
            for found in runpy.run_path(str(path), run_name=MODULE).values()
            if inspect.isclass(found) and issubclass(found, World) and found.__module__ == MODULE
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
