"""Scoring an arm's probes against their baselines. Validation chooses, and test is reported."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from worldprobe.analysis.scores import (
    Draws,
    Resamples,
    Scores,
    interval,
    mean,
    recovery_rate,
    score,
)
from worldprobe.config import Split
from worldprobe.formats.arms import Arm, Run
from worldprobe.formats.episodes import EPISODES
from worldprobe.formats.labels import read_declarations
from worldprobe.formats.probes import Design, read_designs

CEILING = 0.9
"""A baseline from here up leaves too little room to measure net recovery in."""
Filter = Callable[[pd.DataFrame, Run], "pd.Series[bool]"]


def columns(name: str, draws: Draws, scale: float = 100) -> dict[str, float]:
    low, high = interval(draws)
    return {name: scale * draws[0], f"{name}_low": scale * low, f"{name}_high": scale * high}


def spread(values: Any) -> float:
    """The standard deviation over seeds, as a rate."""
    return 100 * float(np.std(values, ddof=1)) if len(values) > 1 else np.nan


@dataclass(frozen=True)
class Finding:
    """A probe's test scores, beside the strongest baseline that does not see h_t."""

    design: Design
    probe: Scores
    baseline: Scores
    baseline_name: str
    near_ceiling: bool
    """On validation, since it decides what enters the means."""

    @property
    def floor(self) -> Draws:
        return np.maximum(self.baseline.score, self.probe.random)

    @property
    def net_recovery(self) -> Draws:
        return recovery_rate(self.probe.score, self.floor)

    def row(self) -> dict[str, Any]:
        return {
            **plain_row(self.probe),
            "baseline": 100 * self.baseline.score[0],
            "baseline_name": self.baseline_name,
            "baseline_recovery": 100 * recovery_rate(self.floor, self.probe.random)[0],
            "near_ceiling": self.near_ceiling,
            **columns("net_recovery", self.net_recovery),
        }


def plain_row(scores: Scores) -> dict[str, Any]:
    return {
        "seeds": len(scores.by_seed),
        "score": 100 * scores.score[0],
        "random": 100 * scores.random[0],
        **columns("recovery", scores.recovery),
        "sd": spread(recovery_rate(scores.by_seed, scores.random[0])),
        "per_candidate": 100 * scores.per_candidate[0],
    }


class Evaluation:
    def __init__(self, arm: Arm, resamples: int) -> None:
        self.arm = arm
        self.predicates = {p.name: p for p in read_declarations(arm.runs[0].probes)}
        first, *others = (read_designs(run.probes) for run in arm.runs)
        self.designs = [design for design in first if all(design in other for other in others)]
        self.count = resamples
        self._resamples: dict[tuple[Split, int], Resamples] = {}
        self._scores: dict[tuple[Design, Split], Scores] = {}

    def resamples(self, split: Split, count: int) -> Resamples:
        if (split, count) not in self._resamples:
            episodes = pd.read_parquet(self.arm.episodes[split] / EPISODES, columns=["episode"])
            self._resamples[split, count] = Resamples(list(episodes["episode"]), count)
        return self._resamples[split, count]

    def scores(self, design: Design, split: Split, keep: Filter | None = None) -> Scores:
        if keep is None and (design, split) in self._scores:
            return self._scores[design, split]
        resamples = self.resamples(split, self.count if split == "test" else 0)
        runs = []
        for run in self.arm.runs:
            rows = pd.read_parquet(design.predictions(run.probes), filters=[("split", "==", split)])
            rows = rows[keep(rows, run)] if keep else rows
            runs.append(score(self.predicates[design.predicate].kind, rows, resamples))
        pooled = Scores.pooled(runs)
        return pooled if keep else self._scores.setdefault((design, split), pooled)

    def on_validation(self, design: Design) -> float:
        return float(self.scores(design, "validation").score[0])

    def finding(self, design: Design, keep: Filter | None = None) -> Finding:
        rivals = [
            Design(design.predicate, "constant"),
            Design(design.predicate, "history"),
            design.alone(),
        ]
        best = max((rival for rival in rivals if rival in self.designs), key=self.on_validation)
        floor = max(self.on_validation(best), self.scores(design, "validation").random[0])
        probe, baseline = (self.scores(d, "test", keep) for d in (design, best))
        return Finding(design, probe, baseline, best.inputs, bool(floor >= CEILING))

    def row(self, design: Design) -> dict[str, Any]:
        """All that probes.csv and recovery.csv say of a probe."""
        predicate, scores = self.predicates[design.predicate], self.scores(design, "test")
        row = {
            "predicate": predicate.name,
            "kind": predicate.kind,
            "levels": " ".join(predicate.levels),
            "inputs": design.inputs,
            "layer": design.layer if design.layer >= 0 else None,
            "embedding": design.embedding,
            "width": design.width or None,
            "depth": design.depth or None,
            "validation_recovery": 100 * self.scores(design, "validation").recovery[0],
        }
        if design.inputs != "state":
            return row | plain_row(scores)
        # A class has no embedding, so its bits are counted from the label's frequencies.
        without = design.alone() if predicate.candidates else Design(design.predicate, "constant")
        row |= self.finding(design).row() | columns(
            "bits", self.scores(without, "test").bits - scores.bits, 1
        )
        if predicate.candidates:
            row["embedding_recovery"] = 100 * self.scores(without, "test").recovery[0]
        if (control := design._replace(inputs="control")) in self.designs:
            # Each over its own RANDOM: few words draw few classes, so a control task can be easier.
            real, fake = (s.score - s.random for s in (scores, self.scores(control, "test")))
            row |= columns("selectivity", real - fake)
        return row

    def select(self, embeddings: Mapping[str, str]) -> list[Design]:
        """A probe for each predicate, at the one layer and shape that is best over all of them."""
        groups: dict[tuple[int, int, int], list[Design]] = {}
        for d in self.designs:
            wanted = embeddings.get(d.predicate, self.predicates[d.predicate].embedding)
            if d.inputs == "state" and d.embedding in ("none", wanted):
                groups.setdefault((d.layer, d.width, d.depth), []).append(d)

        def merit(designs: list[Design]) -> float:
            return float(mean([self.scores(d, "validation").recovery[0] for d in designs]))

        return max(groups.values(), key=merit, default=[])


def choose_embeddings(evaluation: Evaluation, study: Sequence[Evaluation]) -> dict[str, str]:
    """Under `select`, the larger margin of h_t over the embedding alone, shared by a dataset's arms."""
    rule = evaluation.arm.embedding
    if rule != "select":
        return {} if rule == "declared" else dict.fromkeys(evaluation.predicates, rule)
    margins: dict[str, dict[str, float]] = {}
    for other in study:
        if (other.arm.dataset, other.arm.embedding) == (evaluation.arm.dataset, rule):
            for chosen in other.select({}):
                if chosen.embedding != "none":
                    totals = margins.setdefault(chosen.predicate, {"word": 0, "contextual": 0})
                    for design in (chosen._replace(embedding=e) for e in totals):
                        totals[design.embedding] += other.on_validation(
                            design
                        ) - other.on_validation(design.alone())
    return {name: max(totals, key=totals.__getitem__) for name, totals in margins.items()}
