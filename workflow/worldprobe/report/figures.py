"""The stage `figures`: each dataset's figures, as PNG and PDF, with the CSV behind each."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from math import ceil
from pathlib import Path
from textwrap import fill
from typing import Any

import matplotlib as mpl
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from worldprobe.analysis.rows import KEY, Tables, latest
from worldprobe.formats.tables import read_stage_tables, write_csv
from worldprobe.io.files import atomically
from worldprobe.report import interventions, overview, plots
from worldprobe.report.answers import answers
from worldprobe.report.facts import glosses
from worldprobe.report.formats import arm_titles
from worldprobe.report.outputs import figure_file

STYLE: dict[Any, Any] = {
    "figure.dpi": 150,
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "pdf.fonttype": 42,  # embedded TrueType, as journals ask
    "text.parse_math": False,  # a $ in a name is a dollar sign
}
INTERVALS = "Whiskers and bands are 95% intervals over the test problems, for one model each."
CAPTIONS = {
    "overview": "For each fact, the layers in which the model holds it, and those in which it is used.",
    "depth": "Each fact over the model's depth. The lines are the linear reader.",
    "reasoning": "Each fact over the course of the model's own reasoning, at the layer that reads it best.",
    "abstractions": "Mean recovery of each abstraction: as the paper has it, and net of the baselines.",
    "predicates": "Recovery of each predicate, in the colour of its coarsest abstraction, if it has one.",
    "embeddings": "The predicates over entities, with both embeddings of the candidates.",
    "planning": "The share of the answers that succeed, and of plans that are legal or optimal.",
    "layers": "Net recovery at each layer. Grey cells have a baseline near the ceiling.",
    "series": "Recovery and success over training.",
    "loss": "Training loss, with its running mean.",
    "interventions": "Where each fact can be decoded, beside where changing it changes the next action.",
}
_SAVING: dict[str, dict[str, Any]] = {
    "png": {},
    "pdf": {"metadata": {"CreationDate": None}},
}
Plot = Callable[[pd.DataFrame, Axes], None]


@dataclass(frozen=True)
class Sheet:
    """A figure: its rows, and its panels with their titles."""

    rows: pd.DataFrame
    panels: list[tuple[str, pd.DataFrame, Plot]]
    size: tuple[float, float]
    """The size of one panel, in inches."""
    across: int = 3

    def draw(self) -> Figure:
        across = min(self.across, len(self.panels))
        down = ceil(len(self.panels) / across)
        with mpl.rc_context(STYLE):
            figure = Figure(
                (max(self.size[0] * across, 6), self.size[1] * down + 0.4), layout="constrained"
            )
            entries: dict[str, Any] = {}
            for i, (title, rows, plot) in enumerate(self.panels, 1):
                ax = figure.add_subplot(
                    down, across, i, title="\n".join(fill(line, 34) for line in title.split("\n"))
                )
                plot(rows, ax)
                if legend := ax.get_legend():
                    entries |= zip(
                        (t.get_text() for t in legend.get_texts()),
                        legend.legend_handles,
                        strict=True,
                    )
                    legend.remove()
            if entries:
                columns = len(entries) if figure.get_figwidth() > 7 else 3
                figure.legend(
                    entries.values(),
                    entries,
                    loc="outside lower center",
                    ncols=columns,
                    frameon=False,
                    title=INTERVALS,
                    title_fontsize=8,
                )
        return figure


@dataclass(frozen=True)
class FreeSheet:
    """A figure with a layout of its own."""

    rows: pd.DataFrame
    drawing: Callable[[], Figure]

    def draw(self) -> Figure:
        with mpl.rc_context(STYLE):
            return self.drawing()


def _by_arm(rows: pd.DataFrame, plot: Plot, size: tuple[float, float]) -> Sheet:
    groups = rows.groupby(arm_titles(rows), sort=False)
    return Sheet(rows, [(str(title), own, plot) for title, own in groups], size)


def _by_fact(rows: pd.DataFrame, plot: Plot) -> Sheet:
    groups = rows.groupby([arm_titles(rows), "predicate"], sort=False)
    panels = [(f"{glosses(own).iloc[0]}\n{title}", own, plot) for (title, _), own in groups]
    return Sheet(rows, panels, (2.7, 2.2), across=5)


def _sheets(tables: Tables) -> Iterator[tuple[str, Sheet]]:
    levels, recovery, probes = (latest(tables[n]) for n in ("abstractions", "recovery", "probes"))
    scores = tables.get("planning", tables["recovery"][:0])  # a task without answers has none
    planning = latest(scores)
    if "depth" in tables:  # earlier releases wrote none
        yield "depth", _by_fact(latest(tables["depth"]), plots.plot_depth)
    if "progress" in tables.get("reasoning", ()):
        yield "reasoning", _by_fact(latest(tables["reasoning"]), plots.plot_reasoning)
    wide = (max(4, 0.75 * len(planning)), 3.3 if len(planning) < 3 else 4)
    measures = {"recovery": "As in the paper", "net_recovery": "After the controls"}
    panels: list[tuple[str, pd.DataFrame, Plot]] = [
        (title, levels, partial(plots.plot_abstractions, measure=m))
        for m, title in measures.items()
    ]
    yield "abstractions", Sheet(levels, panels, wide, across=2 if len(planning) < 7 else 1)
    yield "planning", Sheet(planning, [("", planning, plots.plot_planning)], wide)
    yield (
        "predicates",
        _by_arm(recovery, plots.plot_predicates, (5, 0.9 + 0.24 * recovery["predicate"].nunique())),
    )
    yield "loss", _by_arm(tables["loss"], plots.plot_loss, (4, 2.8))
    states = probes[probes["inputs"] == "state"]
    chosen = states[states["selected"].astype(bool)].filter(
        [*KEY, "predicate", "width", "depth", "layer", "embedding"]
    )
    both = states[states["embedding"] != "none"].merge(chosen.drop(columns="embedding"))
    yield (
        "embeddings",
        _by_arm(both, plots.plot_predicates, (5.6, 0.9 + 0.44 * both["predicate"].nunique())),
    )
    sweep = states.merge(chosen.drop(columns="layer"))
    swept = sweep.groupby(["experiment", "adaptation"])["layer"].transform("nunique") > 1
    yield "layers", _by_arm(sweep[swept], plots.plot_layers, (6, 3.2))
    success = scores.filter([*KEY, "success", "success_low", "success_high"])
    yield (
        "series",
        _by_arm(
            tables["abstractions"].dropna(subset="step").merge(success), plots.plot_series, (4.2, 3)
        ),
    )


def _every_sheet(tables: Tables) -> Iterator[tuple[str, Sheet | FreeSheet]]:
    for dataset in pd.concat(
        rows["dataset"] for name, rows in tables.items() if name != "overlap"
    ).unique():
        own = {name: rows[rows["dataset"] == dataset] for name, rows in tables.items()}
        if "depth" in own and (found := answers(own)):
            first = found[0].tables
            yield f"overview-{dataset}", FreeSheet(first["verdicts"], partial(overview.draw, first))
        for kind, sheet in _sheets(own):
            yield f"{kind}-{dataset}", sheet
        if "interventions" in own:
            drawing = partial(interventions.draw, own)
            yield f"interventions-{dataset}", FreeSheet(latest(own["interventions"]), drawing)


def sheets(tables: Tables) -> dict[str, Sheet | FreeSheet]:
    """Every figure that has data, named `{kind}-{dataset}`."""
    return {name: sheet for name, sheet in _every_sheet(tables) if len(sheet.rows)}


def _blank() -> Figure:
    figure = Figure((6, 1))
    figure.text(0.5, 0.5, "This study has no data for this figure.", ha="center", va="center")
    return figure


def figures(out: Path, tabulated: list[Path], names: list[str]) -> None:
    available = dict(_every_sheet(read_stage_tables(tabulated)))
    for name in names:
        sheet = available[name]
        figure = sheet.draw() if len(sheet.rows) else _blank()
        write_csv(sheet.rows, out / figure_file(name, "csv"))
        for suffix, options in _SAVING.items():
            with mpl.rc_context(STYLE), atomically(out / figure_file(name, suffix)) as scratch:
                figure.savefig(scratch, format=suffix, **options)
