"""What `doctor` asks of a machine. As a program it takes a `Question`, and prints its findings."""

import fcntl
import json
import shutil
import socket
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal, NamedTuple

from pydantic import BaseModel

from worldprobe.io import locks

OLDEST_DRIVER = {11: 450, 12: 525, 13: 580}
"""For each major version of CUDA, from NVIDIA's table of minor-version compatibility."""
_OTHER_BUILD = "choose another build with `compute.torch_index`"


class Finding(NamedTuple):
    level: Literal["ok", "note", "PROBLEM"]
    text: str


class Card(NamedTuple):
    name: str
    driver: str
    capability: str
    """As in "8.0", or empty where the driver is too old to say."""


class Question(BaseModel, frozen=True):
    folders: dict[str, Path]
    """Where locks are taken, by the folder's purpose."""
    models: dict[str, list[Path]]
    """The files of each model that the login node has."""
    needs_gpu: bool


def _cards() -> list[Card]:
    def query(fields: str) -> list[list[str]]:
        command = ["nvidia-smi", f"--query-gpu={fields}", "--format=csv,noheader"]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        return [] if result.returncode else [row.split(", ") for row in result.stdout.splitlines()]

    if not shutil.which("nvidia-smi"):
        return []
    rows = query("name,driver_version,compute_cap") or query("name,driver_version")
    return sorted({Card(*[*row, ""][:3]) for row in rows})


def mismatch(card: Card, cuda: str | None, architectures: Sequence[str]) -> str | None:
    """Why a build of torch for this version of CUDA and these architectures cannot use the card."""
    if not cuda:
        return "is built without CUDA"
    oldest = OLDEST_DRIVER.get(int(cuda.split(".")[0]), 0)
    if int(card.driver.split(".")[0]) < oldest:
        return f"is built for CUDA {cuda}, which needs driver {oldest}, not {card.driver}"
    if not card.capability:
        return None
    own = int(card.capability.replace(".", ""))
    built = ((kind, int(n.rstrip("af"))) for kind, n in (a.split("_") for a in architectures))
    # Machine code runs within its major version, and PTX on every later card.
    if any(n <= own and (kind == "compute" or n // 10 == own // 10) for kind, n in built):
        return None
    return f"has no code for compute capability {card.capability}"


def _devices(needs_gpu: bool) -> Iterator[Finding]:
    import torch

    from worldprobe.devices import compute_dtype

    build, cards = f"torch {torch.__version__}", _cards()
    # `get_arch_list` is empty wherever CUDA does not work, which is just the case to explain.
    flags = torch._C._cuda_getArchFlags() if torch.version.cuda else ""
    causes = {card: mismatch(card, torch.version.cuda, (flags or "").split()) for card in cards}
    for card, cause in causes.items():
        if cause:
            yield Finding("PROBLEM", f"{card.name}: {build} {cause}; {_OTHER_BUILD}")
    if any(causes.values()):
        return
    precision = str(compute_dtype()).removeprefix("torch.")
    if torch.cuda.is_available():
        driver = f", driver {cards[0].driver}" if cards else ""
        yield Finding("ok", f"{torch.cuda.get_device_name()}{driver}, {build}, in {precision}")
    elif cards or needs_gpu:
        yield Finding("PROBLEM", f"{build} finds no GPU; check the driver, or {_OTHER_BUILD}")
    else:
        yield Finding("ok", f"no GPU; {build} on {torch.get_num_threads()} cores, in {precision}")


def _locking(purpose: str, folder: Path) -> Finding:
    folder = next(p for p in (folder, *folder.parents) if p.exists())
    try:
        with TemporaryDirectory(dir=folder) as scratch, locks.lease(Path(scratch), wait=False):
            try:
                with Path(scratch, "flock").open("w") as file:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except OSError as error:
                return Finding(
                    "note",
                    f"{purpose}: the file system of {folder} cannot lock with flock "
                    f"({error.strerror}). Jobs do without it, but conda and downloads may not",
                )
    except OSError as error:
        return Finding("PROBLEM", f"{purpose}: cannot write and lock in {folder}: {error.strerror}")
    return Finding("ok", f"{purpose}: locks work in {folder}")


def findings(question: Question) -> Iterator[Finding]:
    yield from _devices(question.needs_gpu)
    for purpose, folder in question.folders.items():
        yield _locking(purpose, folder)
    for alias, files in question.models.items():
        if missing := [file for file in files if not file.exists()]:
            remedy = "put it, or HF_HOME, on a shared file system"
            yield Finding("PROBLEM", f"model {alias}: {missing[0]} is not visible; {remedy}")
        else:
            yield Finding("ok", f"model {alias}: its files are visible")


if __name__ == "__main__":
    found = findings(Question.model_validate_json(sys.argv[1]))
    print(json.dumps([(level, f"{socket.gethostname()}: {text}") for level, text in found]))
