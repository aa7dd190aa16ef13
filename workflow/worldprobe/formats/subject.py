"""The model under study, as the model stages are told of it."""

from pathlib import Path

from pydantic import BaseModel

from worldprobe.config import Icl, Loading

LOSS = "loss.csv"


class Subject(BaseModel, frozen=True):
    record: Path
    """The folder that `fetch_model` wrote."""
    loading: Loading = Loading()
    random_seed: int | None = None
    """If set, the weights are random ones."""
    tuned: Path | None = None
    """The folder that `finetune` wrote."""
    step: int | None = None
    """A checkpoint in `tuned`, in place of its final weights."""
    icl: Icl | None = None
    demonstrations: Path | None = None
    """The episodes that `icl` draws from."""


def weights_folder(tuned: Path, step: int | None = None) -> Path:
    return tuned / ("weights" if step is None else f"step-{step}")
