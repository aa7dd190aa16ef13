"""What a job asks a cluster for. These are generous estimates, and they grow with each attempt."""

from math import ceil
from typing import NamedTuple

from worldprobe.formats.models import RECORD, read_record
from worldprobe.pipeline.jobs import Job

TOKENS = 700
"""In an episode with the full instruction."""
GPU_FLOPS = 2e13 * 60
CPU_FLOPS = 5e10 * 60
"""Both a minute, and far below the peak of current hardware."""
WIDE_PROBE = 5_000_000
"""From this many weights a probe is trained on a GPU."""


class Request(NamedTuple):
    mem_mb: int
    runtime: int
    """Minutes."""
    gpu: int


def request(job: Job, attempt: int = 1) -> Request:
    memory, minutes, gpus = _estimate(job)
    return Request(ceil(memory * 1.5 ** (attempt - 1)), ceil(minutes * 2 ** (attempt - 1)), gpus)


def _estimate(job: Job) -> tuple[float, float, int]:
    size = job.size
    if size.record is None:
        return 2000 + 50 * size.networks, 15 + size.networks, 0
    if not (size.record / RECORD).exists():  # a dry run, before the model is fetched
        return 8000, 60, 0 if size.width else size.gpus
    record = read_record(size.record)
    if size.width:
        weights = 3 * record.hidden_size * size.width
        gpus = size.gpus if weights >= WIDE_PROBE else 0
        # About 20 networks a setting, 20 pairs an episode, and 4 operations a weight.
        flops = 1600 * weights * size.networks * size.episodes
        return (
            3000 + weights * 60 / 1e6 + record.hidden_size,
            15 + flops / (GPU_FLOPS if gpus else CPU_FLOPS),
            gpus,
        )
    bytes_each = 20 if size.trains_all else 2.5 if size.gpus else 6
    flops = (6 if job.rule == "finetune" else 4) * record.parameters * TOKENS * size.episodes
    minutes = 15 + record.parameters / 1e9 + flops / (GPU_FLOPS if size.gpus else CPU_FLOPS)
    return 5000 + record.parameters * bytes_each / 1e6, minutes, size.gpus
