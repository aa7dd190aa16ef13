"""The manifest, which a job writes last, and which so marks its folder as finished."""

import json
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from worldprobe.errors import InputError
from worldprobe.io.files import write_json

FORMAT = 1
MANIFEST = "manifest.json"


class Manifest(BaseModel, frozen=True):
    """The fields with a default are missing from what release 0.1 stored."""

    format: int = FORMAT
    rule: str
    fingerprint: str
    """Equal where the work would be the same: a digest of the key, the code and the inputs."""
    digest: str
    """Of as much of the result as a language model can see."""
    files: dict[str, int]
    """Their sizes."""
    arguments: dict[str, Any]
    models: dict[str, str]
    """The commit, or the digest, of every model that went into this."""
    versions: dict[str, str]
    seconds: float
    """Over all the jobs that the work was spread over."""
    device: str | None = None
    precision: str | None = None
    peak_mb: int | None = None
    content: str | None = None
    """The digest of all the files."""
    stamp: str | None = None
    """That of the last job which did this work, or found it done."""
    users_files: str | None = None
    """The digest of all the user's files that went into this."""
    published: dict[str, int | None] = {}
    """What the job wrote under `output`, with each file's size, or None for a link."""


def check_format(folder: Path, found: int) -> None:
    if found > FORMAT:
        raise InputError(f"{folder} has format {found}, from a later worldprobe; upgrade")


def read_manifest(folder: Path) -> Manifest | None:
    """A garbled manifest counts as none, so that its work is done again."""
    try:
        data = json.loads((folder / MANIFEST).read_bytes())
        found = int(data["format"])
        manifest = Manifest.model_validate(data) if found <= FORMAT else None
    except (FileNotFoundError, IsADirectoryError, ValueError, KeyError, TypeError):
        return None
    check_format(folder, found)
    return manifest


def write_manifest(folder: Path, manifest: Manifest) -> None:
    write_json(folder / MANIFEST, manifest.model_dump())
