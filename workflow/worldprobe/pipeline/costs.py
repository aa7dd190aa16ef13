"""What each kind of job asks a cluster for. These are generous estimates."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from worldprobe.formats.models import ModelRecord

TOKENS = 700
"""In an episode with the full instruction."""
GPU_FLOPS = 2e13 * 60
CPU_FLOPS = 5e10 * 60
"""Both a minute, and far below the peak of current hardware."""
WIDE_PROBE = 5_000_000
"""From this many weights a probe is trained on a GPU."""


@dataclass(frozen=True)
class Size:
    """What a job's cost is estimated from."""

    record: Path | None = None
    """The folder that describes the job's model."""
    gpus: int = 0
    episodes: int = 0
    """Times the epochs, for training."""
    width: int = 0
    """Of the widest probe."""
    networks: int = 0
    trains_all: bool = False
    arm: tuple[str, str] = ("", "")
    """The first experiment and adaptation that need the job."""


class Cost(NamedTuple):
    mem_mb: float
    minutes: float
    gpus: int


def small(size: Size, model: ModelRecord | None) -> Cost:
    return Cost(2000 + 50 * size.networks, 15 + size.networks, 0)


def _passes(size: Size, model: ModelRecord | None, operations: int) -> Cost:
    """`operations` are those for one parameter and one token."""
    if model is None:  # a dry run, before the model is fetched
        return Cost(8000, 60, size.gpus)
    bytes_each = 20 if size.trains_all else 2.5 if size.gpus else 6
    flops = operations * model.parameters * TOKENS * size.episodes
    minutes = 15 + model.parameters / 1e9 + flops / (GPU_FLOPS if size.gpus else CPU_FLOPS)
    return Cost(5000 + model.parameters * bytes_each / 1e6, minutes, size.gpus)


def training(size: Size, model: ModelRecord | None) -> Cost:
    return _passes(size, model, 6)


def inference(size: Size, model: ModelRecord | None) -> Cost:
    return _passes(size, model, 4)


def probing(size: Size, model: ModelRecord | None) -> Cost:
    if model is None:
        return Cost(8000, 60, 0)
    weights = 3 * model.hidden_size * size.width
    gpus = size.gpus if weights >= WIDE_PROBE else 0
    # About 20 networks a setting, 20 pairs an episode, and 4 operations a weight.
    flops = 1600 * weights * size.networks * size.episodes
    minutes = 15 + flops / (GPU_FLOPS if gpus else CPU_FLOPS)
    return Cost(3000 + weights * 60 / 1e6 + model.hidden_size, minutes, gpus)
