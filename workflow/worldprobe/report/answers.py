"""The answer for each model: a few sentences, and the rows behind them."""

from dataclasses import dataclass

import pandas as pd

from worldprobe.analysis.differences import CONTRAST
from worldprobe.analysis.rows import KEY, Row, Tables, latest, of_model, table
from worldprobe.analysis.verdicts import TOO_FEW, UNDECIDED
from worldprobe.report import findings, sentences
from worldprobe.report.agreement import agreement
from worldprobe.report.facts import Standing, standings
from worldprobe.report.formats import arm_titles
from worldprobe.report.words import listed


@dataclass(frozen=True)
class Answer:
    title: str
    tables: Tables
    """The arm's own rows. Before probing, there are only the tables on planning."""
    model: Row
    """The columns that name the model."""
    models: int
    """How many models were made alike, from different seeds."""
    is_held_out: bool
    """Whether none of its test problems is in another split."""

    def rows(self, table: str) -> list[Row]:
        return [
            {str(k): v for k, v in row.items()} for row in self.tables[table].to_dict("records")
        ]

    @property
    def _planning(self) -> Row:
        """The model's row of planning.csv. It is empty where the task has no answers."""
        return next(iter(self.rows("planning")), {})

    @property
    def facts(self) -> list[Standing]:
        return list(standings(self.tables))

    @property
    def task(self) -> str:
        if not (row := self._planning):
            return "It only reads the texts, so there is no answer to score."
        said = sentences.task(row, self.tables["failures"])
        exceptions = sentences.exceptions(row, self.tables["lengths"])
        return f"{said.removesuffix('.')}, {exceptions}." if exceptions else said

    @property
    def failures(self) -> str:
        return sentences.failures(self.tables["failures"])

    @property
    def findings(self) -> list[str]:
        """The plain sentences that follow the one on the task. Together they are at most five."""
        scope = findings.scope(self._planning or self.model, self.models, self.is_held_out)
        if "verdicts" not in self.tables:
            return list(filter(None, [self.failures, scope]))
        facts = self.facts
        reasons = findings.reasons(self.tables.get("reasoning", table("reasoning")))
        topics = [findings.holds(facts), reasons or findings.lacks(facts), findings.uses(facts)]
        return [*filter(None, topics), scope]

    @property
    def lead(self) -> str:
        return sentences.lead(self.tables["leads"])

    @property
    def lengths(self) -> str:
        """What is known of the plan lengths that training had, and of others."""
        said = [sentences.training(self.tables["lengths"])]
        if self._planning and "ceilings" in self.tables:
            said.append(sentences.edited_failures(self._planning, self.tables["ceilings"]))
        return " ".join(filter(None, said))

    @property
    def predicates(self) -> list[Row]:
        """For each predicate, its rows of verdicts.csv by source, and the interventions' verdict."""
        uses, judged = {fact.predicate: fact.use for fact in self.facts}, self.rows("verdicts")
        return [
            {
                **{name: row[name] for name in ("predicate", "gloss", "levels")},
                "sources": {r["source"]: r for r in judged if r["predicate"] == row["predicate"]},
                "causal": uses[row["predicate"]],
            }
            for row in self.rows("recovery")
        ]

    @property
    def remedies(self) -> dict[str, str]:
        """What would help, with the facts on whose state the run could not decide for that reason."""
        rows = self.tables["verdicts"].query("source == 'state'")
        rows = rows[rows["verdict"].isin([UNDECIDED, TOO_FEW])]
        return {str(remedy): listed(own["gloss"]) for remedy, own in rows.groupby("remedy")}

    @property
    def sources(self) -> set[str]:
        """The sources that any predicate was read from."""
        return set(self.tables["verdicts"]["source"])

    @property
    def means(self) -> list[Row]:
        """The rows of abstractions.csv, with `parts`: each predicate and its recovery."""
        recovery = {row["predicate"]: row["recovery"] for row in self.rows("recovery")}
        return [
            row | {"parts": [(name, recovery[name]) for name in row["predicates"].split()]}
            for row in self.rows("abstractions")
        ]

    @property
    def comparisons(self) -> list[str]:
        rows = self.rows("differences")
        return [sentences.comparison(row) for row in rows if row["quantity"] != CONTRAST]


def _models(tables: Tables) -> pd.DataFrame:
    """A row for each model at its last step, with its `success` if it has given answers."""
    listed = [
        tables[name].reindex(columns=[*KEY, "success"])
        for name in ("planning", "verdicts")
        if name in tables
    ]
    return latest(pd.concat(listed, ignore_index=True).drop_duplicates(KEY))


def _is_held_out(overlap: pd.DataFrame, dataset: str) -> bool:
    first, second = (
        (overlap[f"{side}dataset"] == dataset) & (overlap[f"{side}split"] == "test")
        for side in ("", "other_")
    )
    return not overlap.loc[first | second, "shared"].any()


def answers(tables: Tables) -> list[Answer]:
    """The most successful kind of model comes first, since its probes say most about the task.

    Its seeds stay in their order, so that the first screen never shows the luckiest one.
    """
    models = _models(tables)
    alike = models.groupby(["experiment", "adaptation"])
    models = models.assign(
        models=alike["model"].transform("size"), success=alike["success"].transform("mean")
    )
    models = models.sort_values("success", ascending=False, kind="stable")
    return [
        Answer(
            f"{title} on {row['dataset']}",
            of_model(tables, row),
            {name: row[name] for name in KEY},
            row["models"],
            _is_held_out(tables["overlap"], row["dataset"]),
        )
        for title, row in zip(arm_titles(models), models.to_dict("records"), strict=True)
    ]


def agreements(tables: Tables) -> list[str]:
    """For each adaptation that was trained with several seeds, how many of its models agree."""
    found = []
    for _, seeds in _models(tables).groupby(["experiment", "adaptation"], sort=False):
        if len(seeds) > 1:
            models = [of_model(tables, row) for row in seeds.to_dict("records")]
            title = arm_titles(seeds.drop(columns="seed")).iloc[0]
            found.append(f"{title} on {seeds['dataset'].iloc[0]}: {agreement(models)}")
    return found
