"""What jobs ask a cluster for, within `compute.max_hours`."""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from math import ceil
from typing import NamedTuple

from worldprobe.config import Compute
from worldprobe.formats.models import read_record
from worldprobe.pipeline.jobs import Job

SHORTEST = 5
"""Small jobs are grouped only while each can still be given so many minutes."""


class Request(NamedTuple):
    mem_mb: int
    runtime: int
    """Minutes."""
    gpu: int


def limit(compute: Compute) -> int:
    """`max_hours` in whole minutes, which is what SLURM counts in."""
    return int(round(60 * compute.max_hours, 6))


def request(job: Job, limit: int, attempt: int = 1) -> Request:
    """Each attempt asks for more memory and time, but never for more than `limit` minutes."""
    model = None
    if job.size.record:
        with suppress(FileNotFoundError, ValueError):  # it is yet to be fetched, or fetched again
            model = read_record(job.size.record)
    cost = job.stage.cost(job.size, model)
    minutes = min(ceil(cost.minutes * 2 ** (attempt - 1)), limit)
    return Request(ceil(cost.mem_mb * 1.5 ** (attempt - 1)), minutes, cost.gpus)


class Group(NamedTuple):
    name: str
    limit: int
    """The minutes that each of its jobs may ask for. Snakemake may add them all up."""


def groups(jobs: Iterable[Job], compute: Compute) -> dict[Job, Group]:
    """Small jobs share a submission. Those before the models' and after are apart, against cycles."""

    def name(job: Job) -> str:
        if job.stage.environment == "report":
            return "results"
        return "data" if all(u.rule == "synthesize" for u in job.upstream) else "verdicts"

    names = {job: name(job) for job in jobs if job.stage.environment != "model"}
    counts = Counter(names.values())
    found = {job: Group(name, limit(compute) // counts[name]) for job, name in names.items()}
    return {job: group for job, group in found.items() if group.limit >= SHORTEST}
