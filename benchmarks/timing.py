"""Timing one race, in alternating repeats."""

import resource
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch

from benchmarks import races
from worldprobe.devices import compute_dtype, device

REPEATS = 2


def _timed(side: races.Side) -> tuple[float, torch.Tensor]:
    began = time.perf_counter()
    result = side().cpu()  # which waits for a GPU
    return time.perf_counter() - began, result.float()


def _difference(stage: str, ours: torch.Tensor, theirs: torch.Tensor) -> float:
    """The share of tokens that differ, or else the relative distance."""
    if stage != "plan":
        return float((ours - theirs).norm() / theirs.norm())
    return float((ours != theirs).float().mean()) if ours.shape == theirs.shape else 1.0


def measure(stage: str, short: bool) -> list[dict[str, Any]]:
    """Runs in a process of its own, with our side first, so that the first peak is ours."""
    seconds: dict[str, list[float]] = {}
    results, peak = {}, 0.0
    with TemporaryDirectory() as folder:
        race = getattr(races, stage)(Path(folder), short)
        for _ in range(REPEATS):
            for name, side in {"ours": race.ours, **race.baselines}.items():
                taken, results[name] = _timed(side)
                seconds.setdefault(name, []).append(taken)
                peak = peak or resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
                    1e6 if sys.platform == "darwin" else 1e3
                )
    return [
        {
            "stage": stage + "-short" * short,
            "baseline": name,
            "ours_seconds": min(seconds["ours"]),
            "baseline_seconds": min(seconds[name]),
            "speedup": min(seconds[name]) / min(seconds["ours"]),
            "peak_mb": round(peak),
            "difference": _difference(stage, results["ours"], results[name]),
            "device": f"{device()} {compute_dtype()}".replace("torch.", ""),
        }
        for name in race.baselines
    ]
