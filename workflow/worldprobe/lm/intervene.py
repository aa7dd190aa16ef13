"""The stage `intervene`: causal tests on counterfactual pairs."""

from pathlib import Path

from worldprobe.config import Dataset, Interventions, Split
from worldprobe.formats.subject import Subject


def intervene(
    out: Path,
    subject: Subject,
    dataset: Dataset,
    episodes: dict[Split, Path],
    settings: Interventions,
    shard: tuple[int, int],
) -> None:
    raise NotImplementedError
