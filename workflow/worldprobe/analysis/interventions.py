"""The tables of the causal tests. Validation chooses, and test is reported."""

from collections.abc import Iterator
from itertools import product
from typing import get_args

import numpy as np
import pandas as pd

from worldprobe.analysis import sites
from worldprobe.analysis.effects import (
    MIN_PAIRS,
    NO_EFFECT,
    UNDECIDED,
    USED,
    Share,
    effect,
    share,
    verdict,
)
from worldprobe.analysis.rows import Row, Tables, identified, table
from worldprobe.config import Interventions, Method
from worldprobe.formats.arms import IDENTITY, Arm
from worldprobe.formats.models import read_record, resolve_layers
from worldprobe.formats.trials import Control, Drop, Frames, Outcome, read_results

SITES = ("mention", "state", "verb", "action")
"""In the order of the text."""


def _with_intervals(*names: str) -> list[str]:
    return [f"{name}{end}" for name in names for end in ("", "_low", "_high")]


COLUMNS = {
    "interventions": (
        *("fact", "method", "site", "layer", "control", "pairs"),
        *_with_intervals("ceiling", *get_args(Outcome), "decodable", "left"),
        *("validation_effect", "selected", "verdict", "reason"),
    ),
    "ceilings": (
        *("fact", "plan_length", "pairs", *_with_intervals("ceiling", "unedited"), "tested"),
        *(f"dropped_{reason}" for reason in get_args(Drop)),
    ),
    "sites": sites.COLUMNS,
}


def _where(rows: pd.DataFrame, **values: object) -> pd.DataFrame:
    return rows[(rows[list(values)] == pd.Series(values)).all(axis=1)]


def _ceiling(behaviours: pd.DataFrame) -> Row:
    right = behaviours["base_right"] & behaviours["edited_right"]
    return {
        "pairs": behaviours["episode"].nunique(),
        **share(behaviours, behaviours["edited_right"]).columns("ceiling"),
        **share(behaviours, behaviours["base_right"]).columns("unedited"),
        "tested": behaviours.loc[right.astype(bool), "episode"].nunique(),
    }


def _ceilings(test: Frames, runs: int) -> Iterator[Row]:
    """A row over all pairs, with the edits that were dropped, and one for each plan length."""
    dropped = {
        f"dropped_{reason}": (test.dropped["reason"] == reason).sum() // runs
        for reason in get_args(Drop)
    }
    yield _ceiling(test.behaviours) | dropped
    for length, rows in test.behaviours.groupby("plan_length"):
        yield {"plan_length": length, **_ceiling(rows)}


def _why_too_few(test: Frames, method: Method, site: str, count: int) -> str:
    ceiling = _ceiling(test.behaviours)
    pairs, tested = ceiling["pairs"], ceiling["tested"]
    if not pairs:
        if test.dropped.empty:
            return "the world offers no edit of this fact; see `interventions.facts`"
        return "no edit gave a pair; ceilings.csv counts the causes"
    needed = f"and {MIN_PAIRS} are needed"
    if tested < MIN_PAIRS:
        return f"the model is right on both texts in {tested} of {pairs} pairs, {needed}"
    if site == "verb":
        return (
            f"{count} pairs can be tested here, where both actions must share their verb, {needed}"
        )
    if method == "swap":
        return f"{count} pairs have a source with the edited value and a third action, {needed}"
    return "the probe split has too few pairs to fit an eraser on"


def _cell(test: Frames, validation: Frames, method: Method, site: str, layer: int) -> list[Row]:
    """The test's row, and then one for each control."""
    cell = {"site": site, "layer": layer}
    trials = _where(test.trials, method=method, **cell)
    controls = {name: _where(trials, control=name) for name in get_args(Control)}
    controls = {name: rows for name, rows in controls.items() if len(rows) or not name}
    intact, erased = (_where(test.readouts, erased=flag, **cell) for flag in (False, True))
    left = share(erased, erased["right"]) if method == "erase" else Share(np.nan, np.nan, np.nan, 0)
    decodable = share(intact, intact["right"])
    ceiling = share(test.behaviours, test.behaviours["edited_right"]).columns("ceiling")
    rows: list[Row] = []
    for name, own in controls.items():
        rows.append({"method": method, **cell, "control": name, "pairs": own["episode"].nunique()})
        rows[-1] |= ceiling
        for outcome in get_args(Outcome):
            rows[-1] |= share(own, own["outcome"] == outcome).columns(outcome)
    if rows[0]["pairs"] < MIN_PAIRS:
        found = UNDECIDED, _why_too_few(test, method, site, rows[0]["pairs"])
    else:
        found = verdict(method, controls, decodable, left)
    ours, random = (
        effect(_where(validation.trials, method=method, control=name, **cell), method).value
        for name in ("", "random")
    )
    rows[0] |= decodable.columns("decodable") | left.columns("left")
    rows[0] |= {"validation_effect": ours - random, "verdict": found[0], "reason": found[1]}
    return rows


def _interventions(
    test: Frames, validation: Frames, settings: Interventions, layers: list[int]
) -> Iterator[Row]:
    """For each method and site, the last layer that is best on validation is `selected`."""
    methods = [method for method in get_args(Method) if method in settings.methods]
    for method, site in product(methods, [site for site in SITES if site in settings.sites]):
        cells = [_cell(test, validation, method, site, layer) for layer in layers]
        merits = pd.Series([rows[0]["validation_effect"] for rows in cells]).dropna()[::-1]
        for i, rows in enumerate(cells):
            yield from (
                row | {"selected": len(merits) > 0 and i == merits.idxmax()} for row in rows
            )


def _arm_rows(arm: Arm, resamples: int) -> Iterator[tuple[str, Row]]:
    yield from (("sites", row) for row in sites.site_rows(arm, resamples))
    shards = [shard for run in arm.runs for shard in run.trials]
    if not (arm.interventions and shards):
        return
    results = read_results(shards)
    blocks = read_record(arm.runs[0].subject.record).blocks
    layers = resolve_layers(arm.interventions.layers, blocks)
    for fact in arm.interventions.facts:
        test, validation = (
            Frames(*(_where(frame, fact=fact, split=split) for frame in results))
            for split in ("test", "validation")
        )
        for row in _interventions(test, validation, arm.interventions, layers):
            yield "interventions", {"fact": fact, **row}
        for row in _ceilings(test, len(arm.runs)):
            yield "ceilings", {"fact": fact, **row}


def build(arms: list[Arm], resamples: int) -> dict[str, pd.DataFrame]:
    """Every table of `formats.trials_tables.TABLES`, with its header even if it has no rows."""
    rows: dict[str, list[Row]] = {name: [] for name in COLUMNS}
    for identity, arm in identified(arms):
        for name, row in _arm_rows(arm, resamples):
            rows[name].append(identity | row)
    tables = {name: table(rows[name], columns) for name, columns in COLUMNS.items()}
    counts = [c for c in COLUMNS["ceilings"] if c.startswith(("plan_length", "dropped"))]
    return tables | {"ceilings": tables["ceilings"].astype(dict.fromkeys(counts, "Int64"))}


def tests_of(interventions: pd.DataFrame) -> pd.DataFrame:
    """The rows of interventions.csv that are no controls."""
    return interventions[interventions["control"].isna() | (interventions["control"] == "")]


def deciding(tests: pd.DataFrame) -> "pd.Series[object]":
    """Of one fact's tests, the one that did best on validation, among those with enough pairs.

    Only this one can find the fact used, so trying more cells gives chance no more tries.
    """
    enough = tests[(tests["pairs"] >= MIN_PAIRS) & tests["selected"].astype(bool)]
    return enough.iloc[enough["validation_effect"].argmax()] if len(enough) else tests.iloc[0]


def _places(tests: pd.DataFrame, best: "pd.Series[object]") -> str:
    """The sites at whose selected layer the deciding test's method finds the fact used."""
    used = _where(tests, method=best["method"], selected=True, verdict=USED).to_dict("records")
    return "at " + ", ".join(f"the {row['site']} in layer {row['layer']}" for row in used)


def causal_verdicts(tables: Tables) -> pd.DataFrame:
    """For each tested predicate, the verdict over all methods, sites and layers, and its place."""
    rows = []
    found = tables.get("interventions", table([], COLUMNS["interventions"]))
    for _, tests in tests_of(found).groupby([*IDENTITY, "fact"], dropna=False, sort=False):
        best = deciding(tests)
        causal, where = UNDECIDED, ""
        if best["verdict"] == USED and best["selected"]:
            causal, where = USED, _places(tests, best)
        elif (tests["verdict"] == NO_EFFECT).all():
            causal, where = NO_EFFECT, "at every site and layer tested"
        rows.append({**best[IDENTITY], "predicate": best["fact"], "causal": causal, "where": where})
    return table(rows, ("predicate", "causal", "where"))
