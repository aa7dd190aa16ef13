"""Reading text as people save it, and writing whole files or none."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from worldprobe.errors import InputError

MAX_TEXT_BYTES = 200 * 2**20


def read_text(path: Path, limit: int = MAX_TEXT_BYTES) -> str:
    """UTF-8, UTF-16 or UTF-32, with or without a BOM, with any line ending."""
    try:
        if path.stat().st_size > limit:
            raise InputError(f"{path}: is over the limit of {limit // 2**20} MB")
        data = path.read_bytes()
        text = data.decode(json.detect_encoding(data))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: is not Unicode text; save it as UTF-8") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def settle(path: Path) -> None:
    """Gets a file onto the disk, with the umask's mode, which safetensors ignores."""
    umask = os.umask(0o077)
    os.umask(umask)
    with path.open("rb") as file:
        os.fchmod(file.fileno(), 0o666 & ~umask)
        os.fsync(file.fileno())


@contextmanager
def atomically(path: Path) -> Iterator[Path]:
    """Yield a scratch path, which becomes `path` once it is written and on disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{path.name}.partial")
    try:
        yield partial
        settle(partial)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_json(path: Path, value: object) -> None:
    with atomically(path) as partial:
        partial.write_text(json.dumps(value, indent=1, default=str) + "\n")
