"""The folders `datasets/` and `experiments/`, through which people reach the store."""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path

from worldprobe.formats.episodes import EPISODES
from worldprobe.io.files import atomically


def copy_episodes(output: Path, folders: Mapping[Path, Path]) -> None:
    """Episodes are copied, since they are small and wanted wherever the output is copied to."""
    for place, folder in folders.items():
        with atomically(output / place) as partial:
            shutil.copyfile(folder / EPISODES, partial)


def link_folders(output: Path, folders: Mapping[Path, Path]) -> None:
    """The links are relative, so that a study can be moved with its store."""
    for place, folder in folders.items():
        link = output / place
        link.parent.mkdir(parents=True, exist_ok=True)
        link.unlink(missing_ok=True)
        link.symlink_to(os.path.relpath(folder.resolve(), link.parent.resolve()))
