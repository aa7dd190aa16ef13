"""The report's first picture: for each fact, where one model holds it and where it uses it."""

from textwrap import fill

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from worldprobe.analysis import effects, verdicts
from worldprobe.analysis.rows import Tables
from worldprobe.report.facts import Standing, standings

MOST_FACTS = 14
"""Beyond so many, the picture keeps the facts that are held or tested, and then the first."""
WIDTH, ROW, HEAD, FOOT = 4.2, 0.265, 0.22, 0.44
"""In inches. It is narrow, so that it can be read on a phone."""
_COLUMNS = {"fact": 0.0, "map": 0.33, "held": 0.575, "used": 0.80}
"""Where each column starts, as a share of the width."""
_MAP_WIDTH, _SIZE, _GREY = 0.23, 7.5, "#666666"
_NOT_HELD = {
    verdicts.NOT_FOUND: "not found",
    verdicts.IMPLIED: "follows from\nother facts",
    verdicts.NO_ROOM: "can't tell:\neasily guessed",
    verdicts.NOT_PROBED: "not probed",
}
_KEY = (
    "Each strip runs through the layers. The darker, the more the best probe beats\n"
    "every control there. Grey is not measured."
)
_WITH = {"state": "", "entity": "\nat the names", "both": "\nwith the names"}


def _held(fact: Standing) -> str:
    if not fact.is_held:
        return _NOT_HELD.get(fact.verdict, "can't tell")
    return f"{'partly, ' * (fact.verdict == verdicts.PARTLY)}layer {fact.layer}{_WITH[fact.source]}"


def _used(fact: Standing) -> str:
    if fact.is_effective:
        return (
            f"{'used in' if fact.use == effects.USED else 'passes through'}\nlayer {fact.use_layer}"
        )
    return {"": "not tested", effects.NO_EFFECT: "no effect"}.get(fact.use, "can't tell")


def _shown(facts: list[Standing]) -> list[Standing]:
    kept = sorted(facts, key=lambda fact: not (fact.is_held or fact.use))[:MOST_FACTS]
    return sorted(kept, key=lambda fact: not fact.is_held)


def _map(depth: pd.DataFrame, facts: list[Standing]) -> pd.DataFrame:
    """The best reader's net recovery, by fact and layer. It is missing where nothing is measured."""
    sources = pd.DataFrame(
        [(f.predicate, f.source) for f in facts], columns=["predicate", "source"]
    )
    rows = depth[~depth["near_ceiling"].astype(bool)].merge(sources)
    grid = rows.groupby(["predicate", "layer"])["net_recovery"].max().unstack()
    layers = range(int(depth["layer"].max()) + 1 if len(depth) else 1)
    return grid.reindex(index=sources["predicate"], columns=layers)


def draw(tables: Tables) -> Figure:
    """The picture for one model's tables."""
    every = list(standings(tables))
    facts = _shown(every)
    height = HEAD + ROW * len(facts) + FOOT
    figure = Figure((WIDTH, height), dpi=250)
    ax = figure.add_axes((_COLUMNS["map"], FOOT / height, _MAP_WIDTH, ROW * len(facts) / height))
    grid = _map(tables["depth"], facts)
    ax.set_facecolor("#E4E4E4")
    ax.imshow(grid.to_numpy(float), vmin=0, vmax=100, cmap="Blues", aspect="auto")
    ax.hlines(
        np.arange(len(facts) - 1) + 0.5, -0.5, grid.shape[1] - 0.5, color="white", linewidth=3
    )
    ax.set_xticks(sorted({0, grid.shape[1] // 2, grid.shape[1] - 1}))
    ax.set_yticks([])
    ax.tick_params(labelsize=_SIZE - 1, length=2, pad=1)
    ax.spines[:].set_visible(False)

    def write(
        column: str, inches_down: float, text: str, is_firm: bool, bold: bool = False
    ) -> None:
        style = {"color": "black" if is_firm else _GREY, "weight": "bold" if bold else "normal"}
        place = _COLUMNS[column] + 0.003, 1 - inches_down / height
        figure.text(*place, text, style, va="center", size=_SIZE, linespacing=1)

    for column, title in (("fact", "Fact"), ("map", "Where it is held"), ("used", "Where used")):
        write(column, HEAD / 2, title, is_firm=True, bold=True)
    for row, fact in enumerate(facts):
        down = HEAD + ROW * (row + 0.5)
        gloss = fill(fact.gloss, 24, max_lines=2, placeholder="…")
        write("fact", down, gloss, is_firm=True)
        write("held", down, _held(fact), fact.is_held)
        write("used", down, _used(fact), fact.is_effective)
    more = f" {len(every) - len(facts)} more facts are in the tables." * (len(every) > len(facts))
    key = f"{_KEY}{more}"
    figure.text(0.003, 0.03 / height, key, size=_SIZE - 1, color=_GREY, va="bottom", linespacing=1)
    return figure
