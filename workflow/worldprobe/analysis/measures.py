"""The rows that each arm gives to each table."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from worldprobe.analysis.evaluation import Evaluation, Filter, columns, spread
from worldprobe.analysis.scores import Draws, mean, recovery_rate
from worldprobe.config import Breakdown
from worldprobe.formats.arms import IDENTITY, Run
from worldprobe.formats.episodes import EPISODES
from worldprobe.formats.probes import Design
from worldprobe.formats.subject import LOSS
from worldprobe.worlds.base import ABSTRACTIONS

Row = dict[str, Any]
RATES = ("legal", "success", "optimal")
CONTRAST = "goal-oriented"
"""In differences.csv: the mean of q and pi, against the mean of raw and world."""


def abstraction_means(
    values: Mapping[str, Any], levels: Mapping[str, Sequence[str]]
) -> dict[str, Draws]:
    """The plain mean of each abstraction that has a predicate among `values`."""
    members = {a: [v for name, v in values.items() if a in levels[name]] for a in ABSTRACTIONS}
    return {abstraction: mean(own) for abstraction, own in members.items() if own}


def _contrast(means: Mapping[str, Draws]) -> Draws | None:
    sides = [[means[a] for a in side if a in means] for side in (("q", "pi"), ("raw", "world"))]
    return mean(sides[0]) - mean(sides[1]) if all(sides) else None


class Measures:
    def __init__(self, evaluation: Evaluation, selected: list[Design]) -> None:
        self.evaluation, self.arm = evaluation, evaluation.arm
        self.findings = {design.predicate: evaluation.finding(design) for design in selected}
        self.levels = {name: p.levels for name, p in evaluation.predicates.items()}
        self.recovery = {name: f.probe.recovery for name, f in self.findings.items()}
        self.net = {name: f.net_recovery for name, f in self.findings.items() if not f.near_ceiling}
        self.plans = {run.plans: pd.read_parquet(run.plans / EPISODES) for run in self.arm.runs}
        self.losses = {
            run.seed: pd.read_csv(run.subject.tuned / LOSS)
            for run in self.arm.runs
            if run.subject.tuned
        }
        self.identity = self.arm.model_dump(include=set(IDENTITY))
        if self.arm.in_series and self.arm.step is None:
            self.identity["step"] = len(next(iter(self.losses.values())))

    @cached_property
    def seen(self) -> set[str]:
        return set(pd.read_parquet(self.arm.train / EPISODES, columns=["structure"])["structure"])

    @cached_property
    def answers(self) -> pd.DataFrame:
        return pd.concat(self.plans.values(), ignore_index=True)

    def rate(self, name: str) -> Draws:
        resamples = self.evaluation.resamples(self.arm.plan_split, self.evaluation.count)
        return resamples.average(self.answers["episode"], self.answers[name])

    def planning(self) -> Iterator[Row]:
        row: Row = {"split": self.arm.plan_split, "episodes": self.answers["episode"].nunique()}
        for name in RATES:
            row |= columns(name, self.rate(name))
            row[f"{name}_sd"] = spread([plans[name].mean() for plans in self.plans.values()])
        actions = self.answers["actions"].map(len).sum()
        yield row | {
            "legal_actions": 100 * self.answers["legal_actions"].sum() / actions
            if actions
            else np.nan,
            "cut_off": 100 * self.answers["cut_off"].mean(),
            "seen_structures": 100 * self.answers["structure"].isin(self.seen).mean(),
        }

    def probes(self) -> Iterator[Row]:
        selected = {finding.design for finding in self.findings.values()}
        for design in self.evaluation.designs:
            yield self.evaluation.row(design) | {"selected": design in selected}

    def recoveries(self) -> Iterator[Row]:
        for name, predicate in self.evaluation.predicates.items():
            if name in self.findings:
                yield self.evaluation.row(self.findings[name].design)
            else:
                yield {
                    "predicate": name,
                    "kind": predicate.kind,
                    "levels": " ".join(predicate.levels),
                }

    def abstractions(self) -> Iterator[Row]:
        net = abstraction_means(self.net, self.levels)
        seeds = {
            n: recovery_rate(f.probe.by_seed, f.probe.random[0]) for n, f in self.findings.items()
        }
        by_seed = abstraction_means(seeds, self.levels)
        for abstraction, draws in abstraction_means(self.recovery, self.levels).items():
            yield {
                "abstraction": abstraction,
                **columns("recovery", draws),
                "sd": spread(by_seed[abstraction]),
                **columns("net_recovery", net.get(abstraction, draws * np.nan)),
                "predicates": " ".join(n for n in self.recovery if abstraction in self.levels[n]),
                "net_predicates": " ".join(n for n in self.net if abstraction in self.levels[n]),
            }

    def differences(self, reference: "Measures | None") -> Iterator[Row]:
        """Both sides are taken over the same resamples, and over the same predicates."""
        gross, net = (
            _contrast(abstraction_means(v, self.levels)) for v in (self.recovery, self.net)
        )
        if gross is not None:
            yield _difference(CONTRAST, "general", gross, net)
        if reference is None:
            return
        versus = reference.arm.adaptation
        yield _difference("success", versus, self.rate("success") - reference.rate("success"), None)
        changes, net_changes = (
            abstraction_means({n: ours[n] - theirs[n] for n in ours if n in theirs}, self.levels)
            for ours, theirs in ((self.recovery, reference.recovery), (self.net, reference.net))
        )
        for abstraction, change in changes.items():
            yield _difference(abstraction, versus, change, net_changes.get(abstraction))

    def loss(self) -> Iterator[Row]:
        if self.arm.runs[0].subject.step is None:  # not a checkpoint on the way
            for seed, curve in self.losses.items():
                for step, loss in zip(curve["step"], curve["loss"], strict=True):
                    yield {"seed": seed, "training_step": step, "loss": loss}

    def breakdowns(self, kinds: Sequence[Breakdown]) -> Iterator[Row]:
        test = pd.read_parquet(self.arm.episodes["test"] / EPISODES).set_index("episode")

        def groups(kind: Breakdown, rows: pd.DataFrame, run: Run) -> "pd.Series[Any]":
            if kind in ("step", "changed"):
                return rows[kind]
            by_episode = {
                "variant": test["variant"],
                "seen": test["structure"].isin(self.seen),
                "solved": self.plans[run.plans].set_index("episode")["success"],
            }
            return rows["episode"].map(by_episode[kind])

        def only(kind: Breakdown, group: object) -> Filter:
            return lambda rows, run: groups(kind, rows, run) == group

        for name, finding in self.findings.items():
            tables = [
                (pd.read_parquet(finding.design.predictions(r.probes)), r) for r in self.arm.runs
            ]
            for kind in kinds:
                parts = (rows.assign(group=groups(kind, rows, run)) for rows, run in tables)
                for group, rows in pd.concat(parts).query("split == 'test'").groupby("group"):
                    yield {
                        "predicate": name,
                        "by": kind,
                        "group": str(group),
                        "episodes": rows["episode"].nunique(),
                        **self.evaluation.finding(finding.design, only(kind, group)).row(),
                    }


def _difference(quantity: str, versus: str, gross: Draws, net: Draws | None) -> Row:
    return {
        "quantity": quantity,
        "versus": versus,
        **columns("difference", gross),
        **columns("net_difference", gross * np.nan if net is None else net),
    }
