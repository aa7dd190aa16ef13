"""A digest is a hash of content. docs/architecture.md defines the three that identify a job."""

import hashlib
import json
from pathlib import Path

LARGE = 2**26
"""From so many bytes, a user's file is too large to be hashed at every start."""


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:12]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def quick_digest(path: Path) -> str:
    """The file's digest. Large weights are known by size and time instead, and a lost file by ""."""
    if not path.is_file():
        return ""
    status = path.stat()
    if status.st_size >= LARGE and path.suffix == ".safetensors":
        return digest([status.st_size, status.st_mtime_ns])
    return file_digest(path)
