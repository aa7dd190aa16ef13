"""The tables that need no probe: how well each model answers, and what it was trained on."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd

from worldprobe.analysis.intervals import UNKNOWN, Draws, rate_columns, resamples_of
from worldprobe.analysis.rows import Row, identified, table
from worldprobe.formats.arms import IDENTITY, Arm
from worldprobe.formats.episodes import EPISODES, read_columns
from worldprobe.formats.examples import ANSWER_FAILURES, PLAN_FAILURES
from worldprobe.formats.schemas import PLANNING
from worldprobe.formats.subject import LOSS, Subject

RATES = ("legal", "success", "optimal")
_READ = (
    *("episode", "sample", "structure", "optimal_length", "actions", "legal_actions", *RATES),
    *("cut_off", "failure", "chance", "thinking", "trace_tokens", "answer_tokens"),
)


def _column(folder: Path, name: str) -> "pd.Series[str]":
    return pd.read_parquet(folder / EPISODES, columns=[name])[name]


def _problems(answers: pd.DataFrame) -> int:
    return int((answers["sample"] == 0).sum())


def seen_in_training(arm: Arm, episodes: pd.DataFrame) -> "pd.Series[bool]":
    """Whether each episode's structure occurs in training, or NA where either is lacking."""
    structures = episodes["structure"]
    seen = structures.isin(_column(arm.train, "structure") if arm.train else [])
    return seen.astype("boolean").mask((structures == "") | (arm.train is None))


class Plans:
    """One model's judged answers. Only plans are legal or optimal, and have a length."""

    def __init__(self, arm: Arm, resamples: int) -> None:
        self.arm = arm
        [self.run] = arm.runs
        assert self.run.plans
        self.answers = read_columns(self.run.plans, *_READ)
        self.are_plans = bool(self.answers["legal"].notna().all())
        self.resamples = resamples_of(arm.episodes[arm.plan_split], resamples)

    def rate(self, hits: "pd.Series[bool]") -> Draws:
        """The share of hits, among the answers that `hits` has a value for."""
        episodes = self.answers["episode"][hits.index]
        return self.resamples.share(episodes, hits, self.arm.adaptation)

    def planning(self) -> Iterator[Row]:
        answers = self.answers
        row: Row = {"split": self.arm.plan_split, "episodes": _problems(answers)}
        for name in RATES:
            applies = self.are_plans or name == "success"
            row |= rate_columns(name, self.rate(answers[name]) if applies else UNKNOWN)
        actions = answers["actions"].map(len).sum()
        yield row | {
            "legal_actions": 100 * answers["legal_actions"].sum() / actions if actions else np.nan,
            "cut_off": 100 * answers["cut_off"].mean(),
            "seen_structures": 100 * seen_in_training(self.arm, answers).astype(float).mean(),
            "unreadable": 100 * (answers["failure"] == "unreadable").mean(),
            "structures": answers["structure"].replace("", None).nunique() or None,
            "chance": 100 * answers["chance"].astype(float).mean(),
            "samples": answers["sample"].nunique(),
            **self._reasoning(),
        }

    def _reasoning(self) -> Row:
        answers, thinking = self.answers, self.answers["thinking"].iloc[0]
        if thinking == "off":
            return {"thinking": thinking}
        return {
            "thinking": thinking,
            "trace_tokens": answers["trace_tokens"].map(len).mean(),
            "trace_cut_off": 100 * (answers["answer_tokens"].map(len) == 0).mean(),
        }

    def lengths(self) -> Iterator[Row]:
        """A row for each length of the optimal plan, in the scored split or in training."""
        if not self.are_plans:
            return
        train = self.arm.train if self.arm.runs[0].subject.tuned else None
        trained = Counter(_column(train, "optimal_length") if train else ())
        lengths = self.answers["optimal_length"]
        for length in sorted({*lengths, *trained}):
            own = self.answers[lengths == length]
            row = {
                "length": length,
                "episodes": _problems(own),
                "train_episodes": trained[length] if train else None,
            }
            for name in RATES:
                row |= rate_columns(name, self.rate(own[name]))
            yield row

    def failures(self) -> Iterator[Row]:
        for failure in PLAN_FAILURES if self.are_plans else ANSWER_FAILURES:
            hits = self.answers["failure"] == failure
            share = rate_columns("share", self.rate(hits))
            yield {"failure": failure, "answers": hits.sum(), **share}


def _loss(subject: Subject) -> Iterator[Row]:
    if subject.tuned and subject.step is None:  # not a checkpoint on the way
        curve = pd.read_csv(subject.tuned / LOSS)
        for step, loss in zip(curve["step"], curve["loss"], strict=True):
            yield {"training_step": step, "loss": loss}


def _shared_problems(first: Path, second: Path) -> int:
    """For plans an equal prompt counts too, as a further column of a file may change an identity."""
    ours, theirs = (
        read_columns(f, "identity", "prompt", "optimal_length") for f in (first, second)
    )
    same_prompt = ours["prompt"].isin(theirs["prompt"]) & (ours["optimal_length"] > 0)
    return len({*ours["identity"][ours["identity"].isin(theirs["identity"]) | same_prompt]})


def _overlap(arms: Sequence[Arm]) -> list[Row]:
    """How many problems each pair of splits has in common."""
    pairs: dict[tuple[str, ...], tuple[Path, Path]] = {}
    for arm in arms:
        splits = {(arm.dataset, split): folder for split, folder in arm.episodes.items()}
        if arm.train:
            splits[arm.train_on, "train"] = arm.train
        pairs |= {
            (*b, *a): (splits[a], splits[b]) for a, b in combinations(splits, 2) if a[1] != b[1]
        }
    rows = [(*names, _shared_problems(first, second)) for names, (first, second) in pairs.items()]
    return [dict(zip(PLANNING["overlap"].dtypes, row, strict=True)) for row in rows]


def planning_tables(arms: Sequence[Arm], resamples: int) -> dict[str, pd.DataFrame]:
    """A model whose task has no answers gets rows only in loss.csv and overlap.csv."""
    rows: dict[str, list[Row]] = {name: [] for name in PLANNING} | {"overlap": _overlap(arms)}
    for identity, arm in identified(arms):
        own = {"loss": _loss(arm.runs[0].subject)}
        if arm.runs[0].plans:
            plans = Plans(arm, resamples)
            own |= {
                "planning": plans.planning(),
                "lengths": plans.lengths(),
                "failures": plans.failures(),
            }
        for name, found in own.items():
            rows[name] += [identity | row for row in found]
    tables = {name: table(name, own) for name, own in rows.items()}
    over_seeds = tables["planning"].groupby(IDENTITY, dropna=False)
    for name in RATES:
        tables["planning"][f"{name}_sd"] = over_seeds[name].transform("std")
    return tables
