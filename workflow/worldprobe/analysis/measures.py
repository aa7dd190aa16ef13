"""The rows that one arm's probes give to each table."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pandas as pd

from worldprobe.analysis.abstractions import Recoveries, abstraction_means
from worldprobe.analysis.evaluation import Evaluation, Filter, Predictor
from worldprobe.analysis.intervals import UNKNOWN, rate_columns, spread
from worldprobe.analysis.planning import seen_in_training
from worldprobe.analysis.rows import Row
from worldprobe.analysis.scores import recovery_rate
from worldprobe.config.values import BREAKDOWNS
from worldprobe.errors import InputError, under, unknown
from worldprobe.formats.arms import Arm
from worldprobe.formats.episodes import read_columns
from worldprobe.formats.examples import problem_name
from worldprobe.formats.probes import Implication

MAX_GROUPS = 100
"""The most values of a column that is broken down by."""


def _own_columns(arm: Arm) -> pd.DataFrame:
    """The further columns of the test episodes, by episode."""
    test = read_columns(arm.episodes["test"], "episode", "columns")
    return pd.DataFrame(list(map(json.loads, test["columns"])), index=pd.Index(test["episode"]))


def require_columns(arms: Sequence[Arm], names: Sequence[str]) -> None:
    """Each breakdown must be a built-in one, or a column with few values in some dataset."""
    tables = map(_own_columns, {arm.dataset: arm for arm in arms}.values()) if names else ()
    counts = [(str(name), own[name].nunique()) for own in tables for name in own]
    known = [*BREAKDOWNS, *(name for name, _ in counts)]
    with under("report.breakdowns"):
        for name in (name for name in names if name not in known):
            raise unknown("column", name, known)
        for name, count in counts:
            if name in names and count > MAX_GROUPS:
                raise InputError(
                    f"the column {name!r} has {count} values, and the limit is {MAX_GROUPS}; "
                    "put them into bins"
                )


class Measures:
    """The probes that are reported for an arm, given the embedding of each predicate."""

    def __init__(self, evaluation: Evaluation, embeddings: Mapping[str, str]) -> None:
        self.evaluation, self.arm = evaluation, evaluation.arm
        selected = evaluation.select(embeddings)
        self.findings = {design.predicate: evaluation.finding(design) for design in selected}
        self.recoveries = Recoveries.of(evaluation, selected)

    def probes(self) -> Iterator[Row]:
        selected = {finding.design for finding in self.findings.values()}
        for design in self.evaluation.designs:
            yield self.evaluation.row(design) | {"selected": design in selected}

    def _recovery_of(self, name: str, predictor: Predictor) -> Row:
        if not self.evaluation.has(predictor):
            return rate_columns(name, UNKNOWN)
        return rate_columns(name, self.evaluation.scores(predictor, "test").recovery)

    def recovery(self) -> Iterator[Row]:
        """The paper's probe for each predicate, beside the verdict on h_t from all the readers."""
        verdicts = self.evaluation.verdicts()
        for name, predicate in self.evaluation.predicates.items():
            row: Row = {
                "predicate": name,
                "kind": predicate.kind,
                "levels": " ".join(predicate.levels),
            }
            if finding := self.findings.get(name):
                row = {
                    **self.evaluation.row(finding.design),
                    **self._recovery_of("linear", finding.design.linear()),
                    **self._recovery_of("implied", Implication(name)),
                    "cases": finding.probe.cases,
                }
            yield row | verdicts[name]

    def abstractions(self) -> Iterator[Row]:
        found = self.recoveries
        seeds = {
            n: recovery_rate(f.probe.by_seed, f.probe.random[0]) for n, f in self.findings.items()
        }
        raw, net, by_seed = (
            abstraction_means(values, found.levels) for values in (found.raw, found.net, seeds)
        )
        for abstraction, draws in raw.items():
            members = [name for name in found.raw if abstraction in found.levels[name]]
            yield {
                "abstraction": abstraction,
                **rate_columns("recovery", draws),
                "sd": spread(by_seed[abstraction]),
                **rate_columns("net_recovery", net.get(abstraction, UNKNOWN)),
                "predicates": " ".join(members),
                "net_predicates": " ".join(name for name in members if name in found.net),
            }

    def _by_episode(self) -> dict[Any, "pd.Series[Any]"]:
        """What can be broken down by and holds for a whole episode. A user's own column goes first."""
        test = read_columns(self.arm.episodes["test"], "episode", "variant", "structure")
        test = test.set_index("episode")
        found = {
            "variant": test["variant"][test["variant"] != ""],
            "seen": seen_in_training(self.arm, test).dropna(),
        }
        if plans := self.arm.runs[0].plans:
            answers = read_columns(plans, "episode", "success")
            found["solved"] = answers.set_index("episode")["success"]
        return found | dict(_own_columns(self.arm).items())

    def breakdowns(self, kinds: Sequence[str]) -> Iterator[Row]:
        """Each reported probe within each group. A breakdown that this arm lacks gives no rows."""
        by_episode = {kind: own.to_dict() for kind, own in self._by_episode().items()}
        kinds = [kind for kind in kinds if kind in (*by_episode, "step", "changed")]

        def groups(kind: str, rows: pd.DataFrame) -> "pd.Series[Any]":
            if kind not in by_episode:
                return rows[kind]
            own = by_episode[kind]
            return rows["episode"].map(lambda name: own.get(name, own.get(problem_name(name))))

        def only(kind: str, group: object) -> Filter:
            return lambda rows: groups(kind, rows) == group

        for name, finding in self.findings.items():
            table = pd.read_parquet(self.evaluation.path(finding.design)).query("split == 'test'")
            for kind in kinds:
                for group, rows in table.groupby(groups(kind, table)):
                    yield {
                        "predicate": name,
                        "by": kind,
                        "group": str(group),
                        "episodes": rows["episode"].map(problem_name).nunique(),
                        **self.evaluation.finding(finding.design, only(kind, group)).row(),
                    }
