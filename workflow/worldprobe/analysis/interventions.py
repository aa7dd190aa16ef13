"""The tables of the causal tests. Validation chooses, and test is reported."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import get_args

import numpy as np
import pandas as pd

from worldprobe.analysis import sites
from worldprobe.analysis.effects import (
    CONFINED,
    MIN_PAIRS,
    NO_EFFECT,
    PASSES,
    UNDECIDED,
    USED,
    Estimate,
    effect,
    share,
    shift,
    verdict,
)
from worldprobe.analysis.intervals import units_of
from worldprobe.analysis.rows import KEY, Row, Tables, identified, table
from worldprobe.config import PROBED_SPLITS, Interventions, Method, Split
from worldprobe.formats.arms import Arm
from worldprobe.formats.models import read_record, resolve_layers
from worldprobe.formats.schemas import CAUSAL, MODEL
from worldprobe.formats.tables import frame
from worldprobe.formats.trials import Control, Drop, Frames, Outcome, read_results

SITES = ("mention", "state", "verb", "action")
"""In the order of the text."""


def _where(rows: pd.DataFrame, **values: object) -> pd.DataFrame:
    return rows[np.logical_and.reduce([rows[name] == value for name, value in values.items()])]


def _solved(rows: pd.DataFrame) -> pd.DataFrame:
    """The rows of pairs on which the model, left alone, is right for both texts."""
    return rows[rows["base_right"].to_numpy(bool) & rows["edited_right"].to_numpy(bool)]


def _part(results: Frames, fact: str, split: Split, units: Mapping[str, str]) -> Frames:
    """One fact's rows on one split, each with its `unit`. A trial also gets its pair's behaviour."""
    own = (_where(frame, fact=fact, split=split) for frame in results)
    part = Frames(*(frame.assign(unit=frame["episode"].map(units)) for frame in own))
    return part._replace(trials=part.trials.merge(part.behaviours))


def _ceiling(behaviours: pd.DataFrame) -> Row:
    return {
        "pairs": len(behaviours),
        **share(behaviours, behaviours["edited_right"]).columns("ceiling"),
        **share(behaviours, behaviours["base_right"]).columns("unedited"),
        "tested": len(_solved(behaviours)),
    }


def _ceilings(test: Frames) -> Iterator[Row]:
    """A row over all pairs, with the edits that were dropped, and one for each plan length."""
    reasons = test.dropped["reason"]
    dropped = {f"dropped_{reason}": (reasons == reason).sum() for reason in get_args(Drop)}
    yield _ceiling(test.behaviours) | dropped
    for length, rows in test.behaviours.query("plan_length > 0").groupby("plan_length"):
        yield {"plan_length": length, **_ceiling(rows)}


def _why_too_few(test: Frames, method: Method, site: str, count: int) -> str:
    pairs, tested = len(test.behaviours), len(_solved(test.behaviours))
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
    if method in CONFINED:
        return f"{count} pairs have a source with the edited value and a third action, {needed}"
    return "the probe split has too few pairs to fit an eraser or steering vectors on"


def _cell(test: Frames, method: Method, site: str, layer: int) -> list[Row]:
    """The test's row, and then one for each control.

    Outcomes are counted on the pairs that the model solves, and `shift` on all.
    """
    cell = {"site": site, "layer": layer}
    trials = _where(test.trials, method=method, **cell)
    intact, erased = (_where(test.readouts, erased=flag, **cell) for flag in (False, True))
    left = share(erased, erased["right"]) if method == "erase" else Estimate()
    decodable = share(intact, intact["right"])
    ceiling = share(test.behaviours, test.behaviours["edited_right"]).columns("ceiling")
    rows: list[Row] = []
    controls: dict[str, pd.DataFrame] = {}
    for name in get_args(Control):
        every = _where(trials, control=name)
        if name and every.empty:
            continue
        own = controls[name] = _solved(every)
        rows.append({"method": method, **cell, "control": name, "pairs": len(own), **ceiling})
        rows[-1] |= shift(every).columns("shift")
        for outcome in get_args(Outcome):
            rows[-1] |= share(own, own["outcome"] == outcome).columns(outcome)
    if rows[0]["pairs"] < MIN_PAIRS:
        found = UNDECIDED, _why_too_few(test, method, site, rows[0]["pairs"])
    else:
        found = verdict(method, controls, decodable, left)
    rows[0] |= decodable.columns("decodable") | left.columns("left")
    rows[0] |= {"verdict": found[0], "reason": found[1]}
    return rows


def _merit(validation: Frames, method: Method, site: str, layer: int) -> tuple[float, float]:
    """A cell's effect and its shift on validation, each net of the control `random`."""
    trials = _where(validation.trials, method=method, site=site, layer=layer)
    ours, random = (_where(trials, control=name) for name in ("", "random"))
    net_effect = effect(_solved(ours), method).value - effect(_solved(random), method).value
    return net_effect, shift(ours).value - shift(random).value


def _tests(
    test: Frames, validation: Frames, settings: Interventions, layers: Sequence[int]
) -> Iterator[Row]:
    """For each method and site, the last layer with the best effect on validation is `selected`.

    Where the model solves too few pairs for a verdict, the shift chooses.
    """
    methods = [method for method in get_args(Method) if method in settings.methods]
    by_shift = len(_solved(test.behaviours)) < MIN_PAIRS
    for method, site in product(methods, [site for site in SITES if site in settings.sites]):
        merits = {layer: _merit(validation, method, site, layer) for layer in layers}
        ranks = pd.Series({layer: own[by_shift] for layer, own in merits.items()}).dropna()[::-1]
        for layer in layers:
            first, *controls = _cell(test, method, site, layer)
            selected = len(ranks) > 0 and layer == ranks.idxmax()
            for row in (first | {"validation_effect": merits[layer][0]}, *controls):
                yield row | {"selected": selected}


def model_rows(
    results: Frames,
    settings: Interventions,
    layers: Sequence[int],
    units: Mapping[Split, Mapping[str, str]],
) -> dict[str, list[Row]]:
    """One model's rows of interventions.csv and of ceilings.csv.

    `units` gives the unit of each episode of the validation and the test split.
    """
    rows: dict[str, list[Row]] = {"interventions": [], "ceilings": []}
    for fact in settings.facts:
        test = _part(results, fact, "test", units["test"])
        validation = _part(results, fact, "validation", units["validation"])
        tests = _tests(test, validation, settings, layers)
        rows["interventions"] += [{"fact": fact, **row} for row in tests]
        rows["ceilings"] += [{"fact": fact, **row} for row in _ceilings(test)]
    return rows


def _arm_rows(arm: Arm, resamples: int) -> dict[str, list[Row]]:
    [run], rows = arm.runs, {"sites": list(sites.site_rows(arm, resamples))}
    if not (arm.interventions and run.trials):
        return rows
    layers = resolve_layers(arm.interventions.layers, read_record(run.subject.record).blocks)
    units = {split: units_of(arm.episodes[split]) for split in PROBED_SPLITS}
    return rows | model_rows(read_results(run.trials), arm.interventions, layers, units)


def build(arms: list[Arm], resamples: int) -> dict[str, pd.DataFrame]:
    """The causal tables, each with its header even if it has no rows."""
    rows: dict[str, list[Row]] = {name: [] for name in CAUSAL}
    for identity, arm in identified(arms):
        for name, own in _arm_rows(arm, resamples).items():
            rows[name] += [identity | row for row in own]
    return {name: table(name, own) for name, own in rows.items()}


def tests_of(interventions: pd.DataFrame) -> pd.DataFrame:
    """The rows of interventions.csv that are no controls."""
    return interventions[interventions["control"].isna() | (interventions["control"] == "")]


def with_effects(rows: pd.DataFrame) -> pd.DataFrame:
    """Adds `effect` with its interval: the share of pairs that the verdict is about."""
    erases = rows["method"] == "erase"
    ends = {"": "", "_low": "_high", "_high": "_low"}
    return rows.assign(
        **{
            f"effect{end}": rows[f"edited{end}"].mask(erases, 100 - rows[f"base{opposite}"])
            for end, opposite in ends.items()
        }
    )


def _best(tests: pd.DataFrame) -> "pd.Series[object] | None":
    """The test that did best on validation, among those with enough pairs."""
    chosen = (tests["pairs"] >= MIN_PAIRS) & tests["selected"].astype(bool)
    enough = tests[chosen].dropna(subset="validation_effect")
    return enough.iloc[enough["validation_effect"].argmax()] if len(enough) else None


def deciding(tests: pd.DataFrame) -> "pd.Series[object]":
    """The one of a fact's tests in one model that the verdict on the fact rests on.

    Only the best test of the fact's own code can find it used, so trying more sites, layers and
    methods gives chance no more tries. Failing that, the best of the other tests decides.
    """
    confined = tests["method"].isin(CONFINED)
    own, other = _best(tests[confined]), _best(tests[~confined])
    if own is not None and (own["verdict"] == USED or other is None):
        return own
    return tests.iloc[0] if other is None else other


def _places(tests: pd.DataFrame, best: "pd.Series[object]") -> str:
    """The sites at whose selected layer the deciding test's method gives the same verdict."""
    alike = _where(tests, method=best["method"], selected=True, verdict=best["verdict"])
    return "at " + ", ".join(f"the {r.site} in layer {r.layer}" for r in alike.itertuples())


def causal_verdicts(tables: Tables) -> pd.DataFrame:
    """For each model and tested predicate, the verdict over all tests (`causal`), and `where`.

    `site` and `layer` are those of the deciding test.
    """
    rows = []
    found = tables.get("interventions", table("interventions"))
    for _, tests in tests_of(found).groupby([*KEY, "fact"], dropna=False, sort=False):
        best = deciding(tests)
        causal, where = UNDECIDED, ""
        if best["verdict"] in (USED, PASSES) and best["selected"]:
            causal, where = str(best["verdict"]), _places(tests, best)
        elif (tests["verdict"] == NO_EFFECT).all():
            causal, where = NO_EFFECT, "at every site and layer tested"
        found_here = {"predicate": best["fact"], "causal": causal, "where": where}
        rows.append({**best[[*KEY, "site", "layer"]], **found_here})
    texts = dict.fromkeys(["predicate", "causal", "where", "site"], "str")
    return frame(rows, MODEL.dtypes | texts | {"layer": "Int64"})
