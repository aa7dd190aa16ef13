"""`python -m benchmarks.record [PRESET]` records a finished study in the manual.

It copies the study's tables and figures into docs/results/, and writes docs/results.md's tables anew.
"""

import platform
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path
from typing import Any

import pandas as pd
import torch

from benchmarks.race import precision
from docs.generate import rewrite_pages
from worldprobe.cli.folder import study_config
from worldprobe.formats.schemas import SCHEMAS
from worldprobe.io.files import write_json
from worldprobe.pipeline.graph import Graph
from worldprobe.pipeline.status import Status
from worldprobe.pipeline.store import finished

FIGURES = ("overview", "depth", "reasoning", "interventions")


def hardware() -> dict[str, Any]:
    abilities = torch.cpu.get_capabilities()
    return {
        "processor": abilities.get("cpu_name") or platform.processor(),
        "threads": torch.get_num_threads(),
        "gpu": torch.cuda.get_device_name() if torch.cuda.is_available() else None,
        "precision": precision(),
    }


def costs(graph: Graph) -> dict[str, Any]:
    """Of every job that the study needs, also of those that another study had done already.

    The minutes are the jobs' sum, without their start-up.
    """
    seconds, peak = Counter[str](), 0.0
    for job in graph.jobs:
        if manifest := finished(job.folder):
            seconds[job.rule] += round(manifest.seconds)
        for file in graph.store.glob(f"benchmarks/{job.rule}/{job.name}.{job.spec.key}*.tsv"):
            peak = max(peak, pd.read_csv(file, sep="\t")["max_rss"].fillna(0).max())
    return {"minutes": round(seconds.total() / 60), "peak_mb": round(peak), "seconds": seconds}


def record(preset: str | None) -> None:
    config = study_config(preset, [])
    graph, output = Graph(config), Path(config.output)
    if Status(graph).needed:
        sys.exit("error: the study is not finished with this config and this source; run it first")
    folder = Path("docs/results", preset or "default")
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    patterns = [
        *(f"tables/{name}.csv" for name in SCHEMAS if name not in ("loss", "overlap")),
        *(f"tables/{name}.md" for name in config.report.tables),
        *(f"figures/{kind}-*.png" for kind in FIGURES),
    ]
    for file in (file for pattern in patterns for file in output.glob(pattern)):
        shutil.copy(file, folder)
    commit = subprocess.check_output(["git", "rev-parse", "--short", "HEAD"], text=True).strip()
    command = f"./run --preset {preset}" if preset else "./run"
    write_json(
        folder / "run.json", {"command": command, "commit": commit, **hardware(), **costs(graph)}
    )
    rewrite_pages()


if __name__ == "__main__":
    record(next(iter(sys.argv[1:]), None))
