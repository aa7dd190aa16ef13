"""The folders `datasets/` and `experiments/`, through which people reach the store."""

import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from worldprobe.formats.arms import Arm
from worldprobe.formats.episodes import EPISODES
from worldprobe.formats.subject import weights_folder
from worldprobe.io.digests import digest


def _folder_name(name: str) -> str:
    safe = re.sub(r"[^\w.-]+", "-", name).strip(".-")
    return name if safe == name else f"{safe[:40]}-{digest(name)[:6]}".lstrip("-")


def links(arm: Arm) -> Iterator[tuple[Path, Path]]:
    """Each link's place in the output folder, and its target."""
    for split, folder in arm.episodes.items():
        yield Path("datasets", arm.dataset, f"{split}.parquet"), folder / EPISODES
    for run in arm.runs:
        here = Path("experiments", _folder_name(arm.experiment), arm.adaptation)
        here /= f"step-{arm.step}" if arm.step is not None else ""
        here /= f"seed-{run.seed}" if len(arm.runs) > 1 else ""
        yield here / "plans.parquet", run.plans / EPISODES
        yield here / "labels", run.labels
        yield here / "probes", run.probes
        for i, shard in enumerate(run.activations):
            yield here / (f"activations-{i}" if i else "activations"), shard
        if run.subject.tuned:
            name = "adapter" if arm.adaptation == "sft" else "weights"
            yield here / name, weights_folder(run.subject.tuned, run.subject.step)


def link_all(output: Path, arms: list[Arm]) -> list[Path]:
    made = {output / place: target for arm in arms for place, target in links(arm)}
    for link, target in made.items():
        link.parent.mkdir(parents=True, exist_ok=True)
        link.unlink(missing_ok=True)
        if target.suffix == ".parquet":  # small, and wanted wherever the output is copied to
            shutil.copyfile(target, link)
        else:
            link.symlink_to(os.path.relpath(target.resolve(), link.parent.resolve()))
    return list(made)
