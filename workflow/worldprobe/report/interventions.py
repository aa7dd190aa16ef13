"""What the report says of the causal tests: its figure and its section."""

from collections.abc import Iterator
from textwrap import fill
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from worldprobe.analysis import effects
from worldprobe.analysis.interventions import causal_verdicts, deciding, tests_of, with_effects
from worldprobe.analysis.rows import KEY, Tables, latest
from worldprobe.report.facts import METHODS, SITES, glosses_by_name
from worldprobe.report.formats import arm_titles, with_interval

MARKS = {effects.USED: "●", effects.PASSES: "→", effects.NO_EFFECT: "○", effects.UNDECIDED: "?"}
_DETAILED = 8
"""A map with more layers than this has no room for numbers in its cells."""


def _facts(rows: pd.DataFrame) -> Iterator[tuple[str, str, pd.DataFrame]]:
    """Each model's title with each of its facts and that fact's rows."""
    for (title, fact), own in rows.groupby([arm_titles(rows), "fact"], sort=False):
        yield str(title), str(fact), own


def _alike(rows: pd.DataFrame, tests: pd.DataFrame) -> pd.DataFrame:
    """The rows of another table that have the model and the fact of these tests."""
    keys = [name for name in (*KEY, "fact") if name in tests]  # earlier tables have no `seed`
    return rows.rename(columns={"predicate": "fact"}).merge(tests[keys].head(1))


def _map(ax: Axes, rows: pd.DataFrame, name: str, colors: str, floor: float = 0) -> None:
    """One column over sites and layers. An effect has its verdict's mark."""
    sites = [site for site in SITES if site in set(rows["site"])]
    layers = sorted(set(rows["layer"]))
    grid = rows.pivot(index="site", columns="layer", values=name).loc[sites, layers]
    ax.set_facecolor("#E6E6E6")
    ax.imshow(grid.to_numpy(float), vmin=floor, vmax=100, cmap=colors, aspect="auto")
    for row in rows.to_dict("records"):
        lines = [MARKS[row["verdict"]]] if name in ("effect", "shift") else []
        detailed = len(layers) <= _DETAILED and pd.notna(row[name])
        if detailed:
            lines = [" ".join([f"{row[name]:z.0f}", *lines])]
            lines.append(f"{row[f'{name}_low']:z.0f} to {row[f'{name}_high']:z.0f}")
        color = "white" if row[name] > floor + 0.6 * (100 - floor) else "black"
        x, y = layers.index(row["layer"]), sites.index(row["site"])
        for line, shift, size in zip(lines, (-0.12 * detailed, 0.24), (9, 6.5), strict=False):
            ax.text(x, y + shift, line, ha="center", va="center", color=color, fontsize=size)
    ticks = range(0, len(layers), 1 + len(layers) // 12)
    ax.set_xticks(ticks, [str(layers[i]) for i in ticks])
    ax.set_yticks(range(len(sites)), [fill(SITES[site], 16) for site in sites])
    ax.set_xlabel("layer")
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)


def _measure(method: str, tests: pd.DataFrame) -> tuple[str, str]:
    """The column to map, and its title. The shift stands in if the model solves too few pairs."""
    pairs = tests["pairs"].max()
    if pairs < effects.MIN_PAIRS and "shift" in tests and tests["shift"].notna().any():
        return "shift", f"{METHODS[method]}:\nshift in the odds (%)"
    measured = "action changed" if method == "erase" else "edited action"
    return "effect", f"{METHODS[method]}:\n{measured} in % of {pairs} pairs"


def draw(tables: Tables) -> Figure:
    """The figure `interventions-{dataset}`, from one dataset's tables."""
    rows, words = latest(tables["interventions"]), glosses_by_name(tables)
    facts = list(_facts(with_effects(tests_of(rows))))
    probed = [_alike(tables["sites"], own) for _, _, own in facts]
    across = 1 + any(map(len, probed)) + max(own["method"].nunique() for _, _, own in facts)
    layers = max(own["layer"].nunique() for _, _, own in facts)
    width = float(np.clip(1.5 + 0.5 * layers, 3.6, 5.6))
    height = 1.2 + 0.42 * max(own["site"].nunique() for own in (rows, *probed))
    figure = Figure((across * width, len(facts) * height + 0.3), layout="constrained")
    strips = figure.subfigures(len(facts), 1, squeeze=False)[:, 0]
    for strip, (title, fact, own), recovered in zip(strips, facts, probed, strict=True):
        strip.suptitle(fill(f"{words.get(fact, fact)}, in {title}", 30 * across), fontweight="bold")
        methods = list(own.groupby("method", sort=False))
        ax = strip.add_subplot(1, across, 1, title="read by a linear probe\n(%, chance is 50)")
        _map(ax, methods[0][1], "decodable", "Greens", floor=50)
        if len(recovered):
            ax = strip.add_subplot(1, across, 2, title="the probes' recovery (%)")
            _map(ax, recovered, "recovery", "Greens")
        for i, (method, tests) in enumerate(methods, 3 if len(recovered) else 2):
            name, title = _measure(str(method), tests)
            _map(strip.add_subplot(1, across, i, title=title), tests, name, "Blues")
    key = "     ".join(f"{mark} {name}" for name, mark in MARKS.items())
    figure.supxlabel(f"{key}     small: 95% interval over the pairs", fontsize=9)
    return figure


def _card(title: str, fact: str, rows: pd.DataFrame, ceilings: pd.DataFrame) -> dict[str, Any]:
    tests = tests_of(rows)
    [overall] = causal_verdicts({"interventions": rows}).to_dict("records")
    kinds = tests.groupby(~tests["method"].isin(effects.CONFINED))
    total, *lengths = _alike(ceilings, tests).to_dict("records")
    return {
        "title": f"{fact} in {title}",
        "verdict": overall["causal"],
        "where": overall["where"],
        "reasons": [deciding(own).replace("`", "", regex=True).to_dict() for _, own in kinds],
        "pairs": total["pairs"],
        "tested": total["tested"],
        "dropped": int(sum(n for name, n in total.items() if name.startswith("dropped"))),
        "ceiling": with_interval(total, "ceiling"),
        "lengths": [
            (int(r["plan_length"]), r["pairs"], with_interval(r, "ceiling")) for r in lengths
        ],
        "rows": [
            {name: row[name] for name in ("method", "site", "layer", "verdict")}
            | {name: with_interval(row, name) for name in ("effect", "shift", "decodable")}
            for row in tests[tests["selected"].astype(bool)].to_dict("records")
        ],
    }


def section(tables: Tables) -> dict[str, Any]:
    """What templates/interventions.html reads as `interventions`. Empty if nothing was tested."""
    if "interventions" not in tables or tables["interventions"].empty:
        return {}
    rows, ceilings = with_effects(latest(tables["interventions"])), latest(tables["ceilings"])
    return {
        "cards": [_card(title, fact, own, ceilings) for title, fact, own in _facts(rows)],
        "negligible": effects.NEGLIGIBLE,
    }
