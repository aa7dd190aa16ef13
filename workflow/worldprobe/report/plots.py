"""Plots of the tidy tables. Each takes rows of one table, and draws on one `ax`."""

from collections.abc import Iterable
from textwrap import fill
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from worldprobe.analysis.planning import RATES
from worldprobe.analysis.verdicts import HELD, PARTLY
from worldprobe.report.facts import SOURCES, glosses
from worldprobe.report.formats import arm_titles

# Okabe and Ito's palette, which people with any common colour blindness can tell apart.
COLORS = {"raw": "#CC79A7", "world": "#E69F00", "q": "#56B4E9", "pi": "#009E73"}
NAMES = {
    "raw": "raw state",
    "world": "world-irrelevant",
    "q": "Q*-irrelevant",
    "pi": "π*-irrelevant",
}
_SOURCE_COLORS = {"state": "#0072B2", "entity": "#D55E00", "both": "#009E73"}
GREYS = ("#D0D0D0", "#8C8C8C", "#4A4A4A")
AXIS = {
    "recovery": "recovery over guessing (%)",
    "net_recovery": "net recovery over the best control (%)",
}
_WHISKERS: dict[str, Any] = {"ecolor": "black", "elinewidth": 0.8, "capsize": 2}


def _errors(rows: pd.DataFrame, name: str) -> Any:
    bounds = rows.reindex(columns=[f"{name}_low", f"{name}_high"]).to_numpy(float).T
    return np.abs(bounds - rows[name].to_numpy(float))


def _coarsest(rows: pd.DataFrame) -> list[str]:
    """For each predicate, the colour of the coarsest abstraction that it belongs to."""
    return [
        next((c for level, c in reversed(COLORS.items()) if level in str(levels).split()), GREYS[1])
        for levels in rows["levels"]
    ]


def _swatches(levels: Iterable[str]) -> list[Any]:
    return [Patch(color=COLORS[level], label=NAMES[level]) for level in levels]


def _legend(ax: Axes, handles: list[Any]) -> None:
    ax.legend(handles=handles, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)


def _grouped(ax: Axes, series: list[tuple[pd.DataFrame, str, str]], titles: list[str]) -> None:
    """A group of bars for each arm. A series is its rows, their column and their colour."""
    width = 0.8 / len(series)
    for i, (rows, name, color) in enumerate(series):
        places = (
            np.array([titles.index(title) for title in rows["title"]]) + (i + 0.5) * width - 0.4
        )
        ax.bar(places, rows[name], width, color=color, yerr=_errors(rows, name), error_kw=_WHISKERS)
        for place in places[rows[name].isna().to_numpy()]:
            ax.text(place, 2, "n/a", ha="center", va="bottom", rotation=90, fontsize=7)
    slanted: dict[str, Any] = (
        {"rotation": 35, "ha": "right", "rotation_mode": "anchor"} if len(titles) > 2 else {}
    )
    ax.set_xticks(range(len(titles)), [fill(title, 32) for title in titles], **slanted)
    ax.set_ylim(0, 103)


def plot_abstractions(rows: pd.DataFrame, ax: Axes, measure: str = "recovery") -> None:
    """Draws a bar for each model and abstraction, as in the paper's Figure 5.

    Args:
        rows: Rows of abstractions.csv.
        ax: The axes to draw on.
        measure: The column to show, which is `recovery` or `net_recovery`.
    """
    rows = rows.assign(title=arm_titles(rows))
    levels = [level for level in COLORS if level in set(rows["abstraction"])]
    series = [(rows[rows["abstraction"] == level], measure, COLORS[level]) for level in levels]
    _grouped(ax, series, list(rows["title"].unique()))
    ax.set_ylabel(AXIS[measure])
    _legend(ax, _swatches(levels))


def plot_planning(rows: pd.DataFrame, ax: Axes) -> None:
    """Draws each model's shares of legal, successful and optimal answers, and any level of chance.

    Args:
        rows: Rows of planning.csv.
        ax: The axes to draw on.
    """
    rows = rows.assign(title=arm_titles(rows))
    every = {**dict(zip(RATES, GREYS, strict=True)), "chance": COLORS["world"]}
    shades = [(name, color) for name, color in every.items() if name in rows and rows[name].count()]
    _grouped(ax, [(rows, rate, grey) for rate, grey in shades], list(rows["title"]))
    ax.set_ylabel("answers (%)")
    _legend(ax, [Patch(color=grey, label=rate) for rate, grey in shades])


def plot_predicates(rows: pd.DataFrame, ax: Axes) -> None:
    """Draws each predicate's recovery with its baseline marked, as in the paper's Figure 6.

    Args:
        rows: One model's rows of recovery.csv or of probes.csv.
        ax: The axes to draw on.
    """
    places = np.arange(len(rows))
    ax.barh(
        places,
        rows["recovery"],
        0.72,
        color=_coarsest(rows),
        xerr=_errors(rows, "recovery"),
        error_kw=_WHISKERS,
    )
    mark: dict[str, Any] = {
        "marker": "D",
        "markersize": 4,
        "color": "black",
        "markerfacecolor": "white",
        "linestyle": "",
    }
    ax.plot(rows.reindex(columns=["baseline_recovery"]), places, clip_on=False, zorder=3, **mark)
    for place in places[rows["recovery"].isna().to_numpy()]:
        ax.text(2, place, "n/a", va="center", fontsize=7)
    embeddings = (
        rows["embedding"].map({"word": " (word)", "contextual": " (contextual)"}).fillna("")
    )
    ax.set_yticks(places, glosses(rows) + embeddings)
    ax.set(xlim=(0, 103), ylim=(len(rows) - 0.4, -0.6), xlabel=AXIS["recovery"])
    levels = COLORS if any(rows["levels"].dropna()) else ()
    _legend(ax, [*_swatches(levels), Line2D([], [], label="best control", **mark)])


def plot_layers(rows: pd.DataFrame, ax: Axes, measure: str = "net_recovery") -> None:
    """Draws a map of predicates by layers. A cell is grey where a baseline leaves no room.

    Args:
        rows: One model's rows of `figures/layers-*.csv`.
        ax: The axes to draw on.
        measure: The column to show, which is `recovery` or `net_recovery`.
    """
    if measure == "net_recovery":
        rows = rows.assign(net_recovery=rows[measure].mask(rows["near_ceiling"].astype(bool)))
    grid = rows.pivot(index="predicate", columns="layer", values=measure).loc[
        rows["predicate"].unique()
    ]
    ax.set_facecolor(GREYS[0])
    image = ax.imshow(grid.to_numpy(float), vmin=0, vmax=100, aspect="auto", cmap="viridis")
    ticks = range(0, len(grid.columns), 1 + len(grid.columns) // 12)
    ax.set_xticks(ticks, [str(grid.columns[i]) for i in ticks])
    ax.set_yticks(range(len(grid)), glosses(rows.drop_duplicates("predicate")))
    ax.set_xlabel("layer")
    ax.figure.colorbar(image, ax=ax, label=measure.replace("_", " ") + " (%)")


def plot_depth(rows: pd.DataFrame, ax: Axes) -> None:
    """Draws how well one predicate is read at each layer, above its strongest control.

    Args:
        rows: The rows of depth.csv for one model and one predicate.
        ax: The axes to draw on.
    """
    for source, own in rows.groupby("source", sort=False):
        color = _SOURCE_COLORS[str(source)]
        linear, paper = (own[own["reader"] == name] for name in ("linear", "paper"))
        layers = linear["layer"].to_numpy(float)
        ax.plot(layers, linear["score"], ".-", color=color, markersize=3, linewidth=1.2)
        ax.fill_between(
            layers, linear["score_low"], linear["score_high"], color=color, alpha=0.15, linewidth=0
        )
        ax.plot(paper["layer"].to_numpy(float), paper["score"], "x", color=color, markersize=5)
        if source != "both":  # whose control is mostly one of the other sources
            ax.axhline(own["control_score"].iloc[0], color=color, linestyle=":", linewidth=1)
    ax.set(xlabel="layer", ylabel="score on test (%)", ylim=(0, 103))
    ax.xaxis.set_major_locator(MaxNLocator(4, integer=True))
    sources = [Line2D([], [], color=_SOURCE_COLORS[s], label=name) for s, name in SOURCES.items()]
    marks = [
        Line2D([], [], color="black", marker="x", linestyle="", label="the paper's probe"),
        Line2D([], [], color="black", linestyle=":", label="strongest control"),
    ]
    _legend(ax, sources + marks)


def plot_reasoning(rows: pd.DataFrame, ax: Axes) -> None:
    """Draws how well one fact is read through the model's traces, beside what their words give away.

    Args:
        rows: The rows of reasoning.csv for one model and one predicate.
        ax: The axes to draw on.
    """
    points, color = rows["progress"].to_numpy(float), _SOURCE_COLORS["state"]
    held = rows["verdict"].isin([HELD, PARTLY]).to_numpy()
    ax.plot(points, rows["score"], color=color, linewidth=1.2, label="the model's state")
    ax.fill_between(
        points, rows["score_low"], rows["score_high"], color=color, alpha=0.15, linewidth=0
    )
    ax.plot(points, rows["text_score"], ":", color="black", label="the words so far")
    ax.plot(
        points[held], rows["score"][held], "o", color=color, markersize=4, label="held, or partly"
    )
    ax.set(xlabel="share of the trace written (%)", ylabel="score on test (%)", ylim=(0, 103))
    _legend(ax, ax.get_legend_handles_labels()[0])


def plot_series(rows: pd.DataFrame, ax: Axes, measure: str = "recovery") -> None:
    """Draws the abstractions and the planning success over a series of checkpoints.

    Args:
        rows: One series' rows of `figures/series-*.csv`.
        ax: The axes to draw on.
        measure: The column to show, which is `recovery` or `net_recovery`.
    """
    lines = [
        (own, measure, COLORS[str(a)], NAMES[str(a)])
        for a, own in rows.groupby("abstraction", sort=False)
    ]
    for own, name, color, label in [
        *lines,
        (rows.drop_duplicates("step"), "success", "black", "success"),
    ]:
        own = own.sort_values("step")
        steps = own["step"].to_numpy(float)
        ax.plot(
            steps,
            own[name],
            color=color,
            label=label,
            marker="o",
            markersize=3,
            linestyle="--" if name == "success" else "-",
        )
        ax.fill_between(
            steps, own[f"{name}_low"], own[f"{name}_high"], color=color, alpha=0.15, linewidth=0
        )
    ax.set(
        xlabel="training step", ylabel=f"{measure.replace('_', ' ')} and success (%)", ylim=(0, 103)
    )
    _legend(ax, ax.get_legend_handles_labels()[0])


def plot_loss(rows: pd.DataFrame, ax: Axes) -> None:
    """Draws the training loss, with a running mean for each seed.

    Args:
        rows: One model's rows of loss.csv.
        ax: The axes to draw on.
    """
    for _, curve in rows.groupby(["seed", "step"], dropna=False):
        smooth = curve["loss"].rolling(1 + len(curve) // 20, min_periods=1, center=True).mean()
        ax.plot(curve["training_step"], curve["loss"], color=GREYS[0], linewidth=0.5, zorder=1)
        ax.plot(curve["training_step"], smooth, color="black", linewidth=1)
    ax.set(xlabel="training step", ylabel="loss on the answer (nats a token)", yscale="log")
    ax.yaxis.set_major_formatter("{x:g}")
    ax.yaxis.set_minor_formatter("")
