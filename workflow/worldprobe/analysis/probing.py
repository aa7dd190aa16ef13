"""The tables of a study's probes. One arm's scores are in memory at a time."""

from collections.abc import Mapping, Sequence
from itertools import chain, groupby
from pathlib import Path

import pandas as pd

from worldprobe.analysis.abstractions import leads
from worldprobe.analysis.differences import Outcome, differences
from worldprobe.analysis.evaluation import Evaluation, widest_margins
from worldprobe.analysis.measures import Measures, require_columns
from worldprobe.analysis.planning import Plans
from worldprobe.analysis.rows import Row, identified, table
from worldprobe.config import Report
from worldprobe.formats.arms import Arm
from worldprobe.formats.verdicts import COURSE, DEPTH, VERDICTS


def _selected_embeddings(arms: Sequence[Arm]) -> dict[str, dict[str, str]]:
    """For each dataset with arms under the rule `select`, the embeddings that they share."""
    selecting: dict[str, list[Arm]] = {}
    for _, arm in identified(arms):
        if arm.embedding == "select":
            selecting.setdefault(arm.dataset, []).append(arm)
    return {
        dataset: widest_margins(Evaluation(arm, 0) for arm in own)
        for dataset, own in selecting.items()
    }


def _stored_rows(path: Path) -> list[Row]:
    return [{str(k): v for k, v in row.items()} for row in pd.read_parquet(path).to_dict("records")]


def _measure(
    arm: Arm, selected: Mapping[str, Mapping[str, str]], settings: Report
) -> tuple[dict[str, list[Row]], Outcome]:
    """The rows that an arm gives by itself, and what comparisons with other arms need."""
    evaluation = Evaluation(arm, settings.bootstrap)
    if arm.embedding == "select":
        measures = Measures(evaluation, selected[arm.dataset])
    else:
        measures = Measures(evaluation, evaluation.embeddings(arm.embedding))
    rows = {
        "verdicts": _stored_rows(evaluation.judged / VERDICTS),
        "depth": _stored_rows(evaluation.judged / DEPTH),
        "probes": list(measures.probes()),
        "recovery": list(measures.recovery()),
    }
    for row in chain.from_iterable(rows.values()):
        row["gloss"] = evaluation.predicates[row["predicate"]].words
    rows["abstractions"] = list(measures.abstractions())
    rows["leads"] = list(leads(evaluation)) if arm.has_abstractions else []
    if traces := arm.runs[0].traces:
        rows["reasoning"] = _stored_rows(traces / COURSE)
    if settings.breakdowns:
        rows["breakdowns"] = list(measures.breakdowns(settings.breakdowns))
    plans = Plans(arm, settings.bootstrap) if arm.runs[0].plans else None
    success = plans.rate(plans.answers["success"]) if plans else None
    return rows, Outcome(arm, success, measures.recoveries)


def probing_tables(arms: Sequence[Arm], settings: Report) -> dict[str, pd.DataFrame]:
    require_columns(arms, settings.breakdowns)
    selected = _selected_embeddings(arms)
    rows: dict[str, list[Row]] = {"differences": []}
    for _, experiment in groupby(identified(arms), lambda pair: pair[1].experiment):
        outcomes = []
        for identity, arm in experiment:
            measured, outcome = _measure(arm, selected, settings)
            outcomes.append((identity, outcome))
            for name, own in measured.items():
                rows.setdefault(name, []).extend(identity | row for row in own)
        others = [outcome for _, outcome in outcomes]
        for identity, outcome in outcomes:
            rows["differences"] += [identity | row for row in differences(outcome, others)]
    return {name: table(name, own) for name, own in rows.items()}
