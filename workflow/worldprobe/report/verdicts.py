"""The answer in words, computed from the tables. docs/reading-results.md states the thresholds."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd
from tabulate import tabulate

from worldprobe.analysis.differences import CONTRAST
from worldprobe.analysis.rows import latest
from worldprobe.report.formats import arm_titles, with_interval

MOST, SOME = 50, 10


@dataclass(frozen=True)
class Answer:
    title: str
    task: str
    levels: list[dict[str, str]]
    comparisons: list[str]


def task_verdict(row: Any) -> str:
    rate = f"{with_interval(row, 'success')}% of {row['episodes']} {row['split']} problems"
    if row["success_low"] >= MOST:
        return f"It can do the task: it solves {rate}."
    if row["success_high"] < MOST:
        return f"It fails the task: it solves {rate}, so its probes say nothing about how the task is solved."
    return f"It solves {rate}; the data do not decide whether it can do the task."


def level_verdict(row: Any) -> str:
    if pd.isna(row["net_recovery"]):
        return "no room to measure"
    if row["net_recovery_low"] >= MOST:
        return "held"
    if row["net_recovery_low"] >= SOME:
        return "partly held"
    return "not found" if row["net_recovery_high"] < SOME else "undecided"


def comparison(row: Any) -> str:
    measure = "difference" if row["quantity"] == "success" else "net_difference"
    subject = {CONTRAST: "net recovery of q and pi", "success": "success"}.get(
        row["quantity"], f"net recovery of {row['quantity']}"
    )
    other = {"general": "of raw and world", "icl": "with ICL", "none": "before tuning"}.get(
        row["versus"], "when untrained"
    )
    if pd.isna(row[measure]):
        return f"The baselines leave no room to compare {subject} with that {other}."
    points = f"{with_interval(row, measure)} points"
    if row[f"{measure}_low"] <= 0 <= row[f"{measure}_high"]:
        return (
            f"The data do not decide whether {subject} is higher or lower than {other}: {points}."
        )
    return f"{subject.capitalize()} is {'higher' if row[measure] > 0 else 'lower'} than {other}: {points}."


def answers(tables: Mapping[str, pd.DataFrame]) -> Iterator[Answer]:
    planning = latest(tables["planning"])
    for title, row in zip(arm_titles(planning), planning.to_dict("records"), strict=True):
        levels, differences = (
            t[
                (t["experiment"] == row["experiment"]) & (t["adaptation"] == row["adaptation"])
            ].to_dict("records")
            for t in (latest(tables["abstractions"]), latest(tables["differences"]))
        )
        described = [
            {
                "abstraction": level["abstraction"],
                "verdict": level_verdict(level),
                "net recovery": with_interval(level, "net_recovery"),
                "recovery": with_interval(level, "recovery"),
            }
            for level in levels
        ]
        yield Answer(
            f"{title} on {row['dataset']}",
            task_verdict(row),
            described,
            list(map(comparison, differences)),
        )


def warnings(tables: Mapping[str, pd.DataFrame]) -> list[str]:
    return [
        f"The {row['split']} split of {row['dataset']} and the {row['other_split']} split of "
        f"{row['other_dataset']} share {row['shared']} problem{'s' * (row['shared'] > 1)}, "
        "so scores on them are not held out."
        for row in tables["overlap"].query("shared > 0").to_dict("records")
    ]


def headline(tables: Mapping[str, pd.DataFrame]) -> str:
    """The table that a run ends with."""
    planning, levels = latest(tables["planning"]), latest(tables["abstractions"])
    lines = []
    for title, row in zip(arm_titles(planning), planning.to_dict("records"), strict=True):
        own = levels[
            (levels["experiment"] == row["experiment"])
            & (levels["adaptation"] == row["adaptation"])
        ]
        for first, measure in ((True, "recovery"), (False, "net_recovery")):
            line = {
                "model": title * first,
                "success": with_interval(row, "success") * first,
                "": measure.replace("_", " "),
            }
            lines.append(
                line | {r["abstraction"]: with_interval(r, measure) for r in own.to_dict("records")}
            )
    table = tabulate(lines, "keys", missingval="n/a", disable_numparse=True)
    notes = "".join(f"warning: {warning}\n" for warning in warnings(tables))
    return f"{table}\nRates from 0 to 100, with 95% intervals. Net recovery is over the best baseline.\n{notes}"
