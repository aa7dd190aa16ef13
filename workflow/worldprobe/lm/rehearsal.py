"""The stage `rehearse`, which runs each of a model's costly jobs briefly."""

from pathlib import Path

from worldprobe.formats.cases import Case, naming
from worldprobe.lm.loading import load_model


def rehearse(out: Path, cases: list[Case]) -> None:
    for case in cases:
        with naming(case):
            load_model(case.subject)
