"""The manifest, which a job writes last, and which so marks its folder as finished."""

import json
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from worldprobe.errors import InputError

FORMAT = 1
MANIFEST = "manifest.json"


class Manifest(BaseModel, frozen=True):
    format: int = FORMAT
    rule: str
    fingerprint: str
    """Of the key, the code and the inputs' digests: equal where the work would be the same."""
    digest: str
    """Of the result."""
    files: dict[str, int]
    """Their sizes."""
    arguments: dict[str, Any]
    models: dict[str, str]
    """The commit, or the digest, of every model that went into this."""
    versions: dict[str, str]
    seconds: float
    device: str | None = None
    precision: str | None = None


def check_format(folder: Path, found: int) -> None:
    if found > FORMAT:
        raise InputError(f"{folder} has format {found}, from a later worldprobe; upgrade")


def read_manifest(folder: Path) -> Manifest | None:
    try:
        data = json.loads((folder / MANIFEST).read_text())
    except (FileNotFoundError, json.JSONDecodeError):
        return None
    check_format(folder, data["format"])
    return Manifest.model_validate(data)
