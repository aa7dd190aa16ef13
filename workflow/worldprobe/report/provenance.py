"""What the page says of where and how each part of the work was done."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import pandas as pd

from worldprobe.formats.arms import Arm
from worldprobe.formats.manifest import read_manifest
from worldprobe.formats.rehearsal import REHEARSAL, read_rehearsal
from worldprobe.io.files import without_places

UNRECORDED = "not recorded"
"""Stages without torch have no device, and release 0.1 recorded none."""


def _pairs(named: dict[str, str]) -> str:
    return ", ".join(map(" ".join, named.items()))


def quantised(arms: Sequence[Arm]) -> list[str]:
    """A warning for each model whose weights the study has quantised."""
    loaded = {(arm.model, run.subject.loading.quantization) for arm in arms for run in arm.runs}
    return [
        f"{model} was loaded with {quantization} quantization, which moves hidden states several "
        "times as far as bf16 does. These findings are about the quantised model, and may not hold "
        "for the original."
        for model, quantization in sorted(loaded)
        if quantization != "none"
    ]


def stored_work(arms: Sequence[Arm]) -> pd.DataFrame:
    """A row for each stored folder that the arms name."""
    folders: dict[Path | None, None] = {}
    for run in (run for arm in arms for run in arm.runs):
        model = run.subject.record, run.subject.tuned
        own = *model, run.plans, *run.activations, run.probes, run.verdicts, run.traces, *run.trials
        folders |= dict.fromkeys(own)
    rows = [
        {
            "rule": manifest.rule,
            "folder": folder.name,
            "seconds": round(manifest.seconds),
            "device": manifest.device or UNRECORDED,
            "precision": manifest.precision or UNRECORDED,
            "model and revision": _pairs(without_places(manifest.models)),
            "versions": _pairs(manifest.versions),
        }
        for folder in folders
        if folder and (manifest := read_manifest(folder))
    ]
    return pd.DataFrame(rows)


def rehearsed(folders: Iterable[Path]) -> pd.DataFrame:
    """A row for each case that was rehearsed. Where all work was reused, none was."""
    rows = [
        {
            "case": title,
            "device": rehearsal.device,
            "precision": rehearsal.precision,
            "peak memory (MB)": rehearsal.peak_memory_mb,
            "seconds an episode": _pairs({rule: f"{each:.2g}" for rule, each in seconds if each}),
            "batch sizes": _pairs({name: str(n) for name, n in rehearsal.batch_sizes.items()}),
            "runs with": "; ".join(p for p, found in rehearsal.support.items() if not found.cause),
            "runs without": "; ".join(
                f"{path} ({found.cause})"
                for path, found in rehearsal.support.items()
                if found.cause
            ),
        }
        for rehearsal in map(read_rehearsal, (f for f in folders if (f / REHEARSAL).exists()))
        for title, seconds in rehearsal.seconds.items()
    ]
    return pd.DataFrame(rows)
