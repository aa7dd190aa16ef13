"""`./run bench`: each costly stage against the usual way, into results/benchmarks.csv."""

import argparse
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any

import pandas as pd
import torch

from benchmarks import interventions, models, probes, search, training
from benchmarks.probe_stage import probes_stage
from benchmarks.projection import paper_hours
from benchmarks.race import Sides, alone, precision, race
from benchmarks.shapes import save_random
from benchmarks.sweep import sweep
from worldprobe.devices import device
from worldprobe.pipeline import gpus

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
WITH_MODEL = {
    "activations": models.activations,
    "finetune": training.finetune,
    "plan": models.plan,
    "intervene": interventions.intervene,
}
OTHERS: dict[str, Callable[[models.Course], Sides]] = {
    "finetune-paper": training.finetune_paper,
    "probes": lambda _: probes.probes(),
    "probes-stage": probes_stage,
    "sweep": sweep,
}
STAGES = [*WITH_MODEL, *OTHERS, "search", *(f"{stage}-short" for stage in WITH_MODEL)]
TOLERANCE = {
    "activations": (0.001, 0.05),
    "finetune": (0.02, 0.5),
    "finetune-paper": (0.005, 0.05),
    "plan": (0.001, 0.1),
    "probes": (0.001, 0.05),
    "probes-stage": (0.02, 0.05),
    "sweep": (0.1, 0.1),
    "intervene": (0.001, 0.05),
    "search": (0, 0),
}
"""In fp32, and in bf16 or quantised. Adam's first steps follow the gradient's sign, so rounding
shows most in `finetune`."""


def measure(stage: str, course: models.Course) -> list[dict[str, Any]]:
    if stage == "search":
        return [{"stage": stage, **row, "device": "cpu"} for row in search.measure()]
    name, short, _ = stage.partition("-short")
    quantization = "none" if name.startswith("probes") else course.quantization
    sides = {**WITH_MODEL, **OTHERS}[name](replace(course, short=bool(short)))
    where = {
        "device": torch.cuda.get_device_name() if device().type == "cuda" else "cpu",
        "precision": precision() if quantization == "none" else quantization,
    }
    # The products of quantised weights are not among those that torch can count.
    return [{"stage": stage, **row, **where} for row in race(sides, counts=quantization == "none")]


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("./run bench", description=__doc__)
    known = [*STAGES, "paper-hours"]
    parser.add_argument("stages", nargs="*", help=f"only some of {', '.join(known)}")
    parser.add_argument(
        "--shape", type=Path, help="random weights of this shape, as in benchmarks/llama3-8b.yaml"
    )
    parser.add_argument("--quantization", choices=["none", "8bit", "4bit"], default="none")
    given = parser.parse_args()
    if unknown := {*given.stages} - {*known}:
        parser.error(f"there is no stage {min(unknown)!r}; choose from {', '.join(known)}")
    if given.shape and not given.shape.is_file():
        parser.error(f"there is no file {given.shape}")
    given.stages = given.stages or (known if given.shape else STAGES)
    return given


def main() -> None:
    given, rows = _arguments(), []
    with gpus.claim(1), TemporaryDirectory() as scratch:
        source = mkdtemp(dir=scratch) if given.shape else MODEL
        if given.shape:
            alone(save_random, given.shape, Path(source))
        for stage in given.stages:
            course = models.Course(Path(mkdtemp(dir=scratch)), source, False, given.quantization)
            if stage == "paper-hours":
                for rule, hours in alone(paper_hours, course).items():
                    print(
                        f"the paper preset's {rule}: {hours:,.1f} hours on this device, projected"
                    )
            else:
                rows += alone(measure, stage, course)
    if not rows:
        return
    table = pd.DataFrame(rows)
    table.to_csv("results/benchmarks.csv", index=False, float_format="%.3g")
    print(table.to_string(index=False, float_format="%.3g"))
    for row in rows:
        allowed = TOLERANCE[row["stage"].removesuffix("-short")][row.get("precision") != "fp32"]
        if not row["difference"] <= allowed:
            sys.exit("error: a baseline's result is not ours; see the column `difference`")


if __name__ == "__main__":
    main()
