"""The folders of the store.

A job's folder is named by its key: a hash of its settings and of its inputs' keys. Its manifest is
written last. Snakemake sees only a marker in it, named by a stamp that also hashes source code and
users' files. So a stale result has no marker, whatever the files' times or `.snakemake/` say, and
Snakemake, which deletes a job's outputs before it runs, never deletes work.
"""

import shutil
from collections.abc import Collection
from pathlib import Path

from worldprobe.formats.manifest import MANIFEST, Manifest, read_manifest

LOCK = ".lock"
MARKER = "done-{stamp}.txt"
KEY_PATTERN = r".+-[0-9a-f]{12}"


def finished(folder: Path) -> Manifest | None:
    """The manifest, if all its files are still there, whole."""
    manifest = read_manifest(folder)
    try:
        whole = manifest and all(
            (folder / f).stat().st_size == n for f, n in manifest.files.items()
        )
    except FileNotFoundError:
        return None
    return manifest if whole else None


def drop_markers(folder: Path) -> None:
    for marker in folder.glob(MARKER.format(stamp="*")):
        marker.unlink(missing_ok=True)


def empty(folder: Path, keep: Collection[str] = ()) -> None:
    drop_markers(folder)
    (folder / MANIFEST).unlink(missing_ok=True)
    for path in folder.iterdir():
        if path.name not in (LOCK, *keep):
            shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()
