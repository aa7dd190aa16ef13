"""The public Python API, for notebooks. All that `__all__` names is kept in every release."""

import json
from collections.abc import Sequence
from contextlib import chdir
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from worldprobe.config import Activations, Dataset
from worldprobe.data.episodes import make_episode
from worldprobe.data.problems import check_problem
from worldprobe.errors import InputError, unknown
from worldprobe.formats.arms import ARMS, Arm
from worldprobe.formats.dumps import Dump, Floats
from worldprobe.formats.labels import LABELS, column, read_declarations
from worldprobe.formats.probes import reported_designs
from worldprobe.formats.study import read_study, read_tables
from worldprobe.lm.activations import extract, rows_of, word_embeddings
from worldprobe.lm.loading import load_model
from worldprobe.lm.prompts import load_prompter
from worldprobe.pipeline.store import finished
from worldprobe.probes.trained import Probe
from worldprobe.report.figures import sheets
from worldprobe.report.plots import (
    plot_abstractions,
    plot_layers,
    plot_loss,
    plot_planning,
    plot_predicates,
    plot_series,
)
from worldprobe.worlds import Problem
from worldprobe.worlds.catalogue import load_world

__all__ = [
    "InputError",
    "Probe",
    "Run",
    "Study",
    "plot_abstractions",
    "plot_layers",
    "plot_loss",
    "plot_planning",
    "plot_predicates",
    "plot_series",
]


class Study:
    """A finished study, opened from its output folder."""

    def __init__(self, output: str | PathLike[str] = "results") -> None:
        folder = Path(output).resolve()
        study = read_study(folder)
        self._root = (folder / study["root"]).resolve()
        self._arms = ARMS.validate_python(study["arms"])
        self.tables: dict[str, pd.DataFrame] = read_tables(folder)
        """By file name, without `.csv`."""

    @property
    def figures(self) -> list[str]:
        return list(sheets(self.tables))

    def figure(self, name: str) -> Figure:
        available = sheets(self.tables)
        if name not in available:
            raise unknown("figure", name, available)
        return available[name].draw()

    def run(
        self,
        adaptation: str,
        experiment: str | None = None,
        step: int | None = None,
        seed: int | None = None,
    ) -> "Run":
        """One set of weights: by default the last step, and the first training seed."""
        arms = [
            a
            for a in self._arms
            if a.adaptation == adaptation and experiment in (None, a.experiment)
        ]
        if len({arm.experiment for arm in arms}) != 1:
            known = ", ".join(
                dict.fromkeys(f"({a.adaptation!r}, {a.experiment!r})" for a in self._arms)
            )
            raise InputError(f"give the adaptation and the experiment as one of: {known}")
        table = self.tables["recovery"]
        table = table[
            (table["experiment"] == arms[0].experiment) & (table["adaptation"] == adaptation)
        ]
        steps = {arm.step: arm for arm in arms}
        if arms[0].in_series:
            last = int(table["step"].max())
            steps[last] = arms[-1]
            step = last if step is None else step
            table = table[table["step"] == step]
        if step not in steps:
            raise unknown("step", step, [str(s) for s in steps if s is not None])
        seeds = [run.seed for run in steps[step].runs]
        if seed is not None and seed not in seeds:
            raise unknown("seed", seed, [str(s) for s in seeds if s is not None])
        return Run(self._root, steps[step], 0 if seed is None else seeds.index(seed), table)


class Run:
    """One model's labels, activations and probes. `Study.run` makes it."""

    def __init__(self, root: Path, arm: Arm, index: int, recovery: pd.DataFrame) -> None:
        self._root, self._arm, self._run = root, arm, arm.runs[index]
        self._reported = reported_designs(recovery)

    def _stored(self, folder: Path) -> Path:
        if not finished(self._root / folder):
            raise InputError(
                f"{folder} was removed from the store; docs/reruns.md says how to restore it"
            )
        return self._root / folder

    def labels(self) -> pd.DataFrame:
        """A row for each state: `split`, `episode`, `step`, and each predicate's list of slots."""
        folder = self._stored(self._run.labels)
        table = pd.read_parquet(folder / LABELS)
        values = {p.name: table[column(p.name)].map(json.loads) for p in read_declarations(folder)}
        return table[["split", "episode", "step"]].assign(**values)

    def activations(self, layer: int | None = None) -> tuple[pd.DataFrame, Floats]:
        """The index, and the rows of a layer: by default the reported one."""
        dump = Dump([self._stored(shard) for shard in self._run.activations])
        if layer is None:
            layer = next((design.layer for design in self._reported.values()), dump.layers[0])
        if layer not in dump.layers:
            raise InputError(f"layer {layer} was not dumped; choose from {dump.layers}")
        return dump.index, dump.layer(layer)

    def probe(self, predicate: str, seed: int = 0) -> Probe:
        """The probe that recovery.csv reports."""
        if predicate not in self._reported:
            raise unknown("probed predicate", predicate, self._reported)
        return Probe(self._stored(self._run.probes), self._reported[predicate], seed)

    def predict(
        self, predicate: str, problems: Sequence[Problem], seed: int = 0
    ) -> list[dict[int, Any]]:
        """Runs the model on new problems, and gives what the probe reads after their histories."""
        probe = self.probe(predicate, seed)
        declared = {p.name: p for p in read_declarations(self._root / self._run.probes)}[predicate]
        role = declared.position if self._arm.after_verb else "state"
        settings = Activations(after_verb=self._arm.after_verb)
        with chdir(self._root):
            world, model = load_world(self._arm.world), load_model(self._run.subject)
            dataset = Dataset.model_validate(self._arm.wording)
            checked = [check_problem(problem, world)[1] for problem in problems]
            episodes = [make_episode(world, problem, dataset, "new") for problem in checked]
            if not all(episode.plan for episode in episodes):
                raise InputError("a problem is solved already, and final states are never probed")
            prompter = load_prompter(self._run.subject, episodes[0].instruction if episodes else "")
        predictions = []
        for problem, episode, encoded in zip(
            checked, episodes, prompter.encode(episodes), strict=True
        ):
            [(_, states)] = extract(model, prompter, [episode], [probe.layer], settings)
            rows = list(
                zip(rows_of(episode, encoded, settings), states[probe.layer].numpy(), strict=True)
            )
            h = next(vector for row, vector in rows if (row.role, row.step) == (role, 0))
            names = world.entities(world.start(problem)).get(declared.candidates or "", ())
            candidates: dict[str, np.ndarray] = {
                row.name: word_embeddings(model, [row.word])[0]
                if probe.embedding == "word"
                else vector
                for row, vector in rows
                if row.name in names
            }
            predictions.append(probe.predict(h, candidates))
        return predictions
