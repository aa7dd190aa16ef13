"""The folders of the store: whether one is finished and undamaged, and emptying one."""

import shutil
from collections.abc import Collection, Iterable
from pathlib import Path

from worldprobe.formats.manifest import MANIFEST, Manifest, read_manifest
from worldprobe.io.digests import digest, file_digest
from worldprobe.io.locks import LEASE

MARKER = "done-{stamp}.txt"
KEY_PATTERN = r".+-[0-9a-f]{12}"
_BOOKKEEPING = (".*", MANIFEST, MARKER.format(stamp="*"), "resume.*", "*.partial")


def result_files(folder: Path) -> list[str]:
    paths = (path for path in sorted(folder.rglob("*")) if path.is_file())
    return [str(p.relative_to(folder)) for p in paths if not any(map(p.match, _BOOKKEEPING))]


def content_digest(folder: Path, files: Iterable[str]) -> str:
    return digest({name: file_digest(folder / name) for name in files})


def finished(folder: Path) -> Manifest | None:
    """The manifest, if all its files are still there, in their sizes."""
    manifest = read_manifest(folder)
    try:
        whole = manifest and all(
            (folder / name).stat().st_size == size for name, size in manifest.files.items()
        )
    except FileNotFoundError:
        return None
    return manifest if whole else None


def is_intact(folder: Path, manifest: Manifest) -> bool:
    """Reads every file. Release 0.1's costly stages kept their content's digest in `digest`."""
    return content_digest(folder, manifest.files) == (manifest.content or manifest.digest)


def was_touched(folder: Path, manifest: Manifest) -> bool:
    sealed = (folder / MANIFEST).stat().st_mtime_ns
    return any((folder / name).stat().st_mtime_ns > sealed for name in manifest.files)


def is_published(output: Path, manifest: Manifest) -> bool:
    """Whether all that the job wrote under `output` is still there, whole."""
    return all(
        size is None or ((output / name).is_file() and (output / name).stat().st_size == size)
        for name, size in manifest.published.items()
    )


def empty(folder: Path, keep: Collection[str] = ()) -> None:
    """Markers stay, since another study's Snakemake may wait for one. They vouch for nothing."""
    (folder / MANIFEST).unlink(missing_ok=True)
    for path in folder.iterdir():
        if path.name in (LEASE, *keep) or path.match(MARKER.format(stamp="*")):
            continue
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink()
