"""What a study compares, and where the work on each part lies."""

from pathlib import Path

from pydantic import BaseModel, TypeAdapter

from worldprobe.config import Adaptation, Interventions, Site, Split
from worldprobe.formats.subject import Subject
from worldprobe.worlds.catalogue import WorldRef


class Run(BaseModel, frozen=True):
    """One set of weights."""

    seed: int | None
    subject: Subject
    plans: Path | None
    """The folder of the judged answers, if the task scores any."""
    labels: Path
    activations: list[Path]
    probes: Path
    verdicts: Path | None = None
    """The folder of `judge_probes`. A study from a release without that stage has none."""
    traces: Path | None = None
    """The folder of `judge_traces`, if the site `reasoning` is probed."""
    site_probes: Path | None = None
    """The probes at further sites, in a study whose release kept them apart from `probes`."""
    trials: list[Path] = []
    """The shards of `intervene`."""


class Arm(BaseModel, frozen=True):
    """An experiment's adaptation at one checkpoint, with a run for each training seed."""

    experiment: str
    dataset: str
    train_on: str
    model: str
    adaptation: Adaptation
    step: int | None
    in_series: bool
    plan_split: Split
    world: WorldRef
    wording: dict[str, str | None]
    """The dataset's settings that turn a problem into a prompt."""
    after_verb: bool
    embedding: str
    episodes: dict[Split, Path]
    train: Path | None
    """The training split of `train_on`, unless nothing in the study needs it."""
    runs: list[Run]
    sweeps_layers: bool = False
    """Whether `activations.layers` lists more than one."""
    sites: tuple[Site, ...] = ("state",)
    """Where the model was probed."""
    interventions: Interventions | None = None
    has_abstractions: bool = True
    """Whether the task's predicates belong to abstractions."""
    has_candidates: bool = True
    """Whether any of them chooses among entities that the text mentions."""


ARMS = TypeAdapter(list[Arm])
IDENTITY = ["experiment", "dataset", "train_on", "model", "adaptation", "step"]
"""The columns that open every table."""
