"""The plan of one run: what each of its jobs is told, in a file that the job's process reads.

A job on a cluster may wait for days. With this file, it does the work that was planned, whatever
has happened to the config in the meantime.
"""

from pathlib import Path

from pydantic import BaseModel

from worldprobe.config import Compute
from worldprobe.pipeline.jobs import Spec
from worldprobe.pipeline.publishing import Publication


class Task(BaseModel):
    """One job, as Snakemake knows it."""

    spec: Spec
    outputs: Path
    """The study's own folder for this job, in which its outputs are links into the store."""
    inputs: dict[str, list[Path]]
    """The same folders of the jobs before it, by their rule."""
    gpus: int = 0
    gates: list[Path] = []
    """The outputs of the check and the rehearsal that it waits for."""
    rehearsal: Path | None = None
    forced: bool = False
    group: str | None = None
    priority: int = 0


class Plan(BaseModel):
    store: Path
    output: Path
    home: Path
    """The study's own folder in the store."""
    compute: Compute
    tasks: dict[str, Task]
    """By the value of the wildcard `key`."""
    publications: dict[str, Publication]
