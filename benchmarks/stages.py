"""`./run bench`: each costly stage against the usual way, into results/benchmarks.csv."""

import argparse
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd
import torch

from benchmarks import interventions, models, probes, search
from benchmarks.race import alone, precision, race
from worldprobe.devices import device
from worldprobe.pipeline import gpus

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
WITH_MODEL = {
    "activations": models.activations,
    "finetune": models.finetune,
    "plan": models.plan,
    "intervene": interventions.intervene,
}
STAGES = [*WITH_MODEL, "probes", "search", *(f"{stage}-short" for stage in WITH_MODEL)]
TOLERANCE = {
    "fp32": {
        "activations": 0.001,
        "finetune": 0.02,
        "plan": 0.001,
        "probes": 0.001,
        "intervene": 0.001,
    },
    "bf16": {"activations": 0.05, "finetune": 0.5, "plan": 0.1, "probes": 0.05, "intervene": 0.05},
}
"""Adam's first steps follow the gradient's sign, so rounding shows most in `finetune`. A stage
that is not listed must be exact."""


def measure(stage: str) -> list[dict[str, Any]]:
    if stage == "search":
        return [{"stage": stage, **row, "device": "cpu"} for row in search.measure()]
    name, short, _ = stage.partition("-short")
    with TemporaryDirectory() as folder:
        course = models.Course(Path(folder), MODEL, bool(short))
        rows = race(probes.probes() if name == "probes" else WITH_MODEL[name](course))
    where = torch.cuda.get_device_name() if device().type == "cuda" else "cpu"
    return [{"stage": stage, **row, "device": where, "precision": precision()} for row in rows]


def main() -> None:
    parser = argparse.ArgumentParser("./run bench", description=__doc__)
    parser.add_argument("stages", nargs="*", help=f"only some of {', '.join(STAGES)}")
    stages = parser.parse_args().stages or STAGES
    if unknown := {*stages} - {*STAGES}:
        parser.error(f"there is no stage {min(unknown)!r}; choose from {', '.join(STAGES)}")
    with gpus.claim(1):
        rows = [row for stage in stages for row in alone(measure, stage)]
    table = pd.DataFrame(rows)
    table.to_csv("results/benchmarks.csv", index=False, float_format="%.3g")
    print(table.to_string(index=False, float_format="%.3g"))
    allowed = table["stage"].str.removesuffix("-short").map(TOLERANCE[precision()]).fillna(0)
    if not (table["difference"] <= allowed).all():
        sys.exit("error: a baseline's result is not ours; see the column `difference`")


if __name__ == "__main__":
    main()
