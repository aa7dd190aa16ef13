"""The stage `report`: one HTML file that opens offline."""

import json
from base64 import b64encode
from pathlib import Path
from typing import Any

import pandas as pd
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from worldprobe.analysis.rows import latest
from worldprobe.formats.arms import Arm
from worldprobe.formats.audit import AUDIT
from worldprobe.formats.study import read_tables
from worldprobe.io.files import atomically
from worldprobe.report import provenance, verdicts
from worldprobe.report.figures import CAPTIONS, sheets
from worldprobe.report.formats import arm_titles, with_interval
from worldprobe.report.plots import COLORS, NAMES
from worldprobe.report.viewer import episodes_of

_HIDDEN = (
    "dataset",
    "train_on",
    "model",
    "kind",
    "levels",
    "inputs",
    "baseline_recovery",
    "predicates",
)
_SHOWN = ("planning", "abstractions", "recovery", "differences", "breakdowns", "probes")


def _cells(table: pd.DataFrame, hidden: tuple[str, ...]) -> dict[str, Any]:
    """A table for reading: intervals are folded into their estimates."""
    table = table.dropna(axis=1, how="all")
    names = [c for c in table.columns if c not in hidden and not c.endswith(("_low", "_high"))]

    def cell(row: Any, name: str) -> str:
        if pd.isna(row[name]):
            return ""
        if f"{name}_low" in row and name != "bits":
            return with_interval(row, name)
        return (
            f"{row[name]:.{2 if name == 'bits' else 1}f}"
            if isinstance(row[name], float)
            else str(row[name])
        )

    rows = [[cell(row, name) for name in names] for row in table.to_dict("records")]
    return {"columns": [name.replace("_", " ") for name in names], "rows": rows}


def _viewer(arms: list[Arm], recovery: pd.DataFrame, count: int) -> list[dict[str, Any]]:
    last = {(arm.experiment, arm.adaptation): arm for arm in arms}
    return [
        {
            "title": title,
            "episodes": episodes_of(
                last[rows.iloc[0]["experiment"], rows.iloc[0]["adaptation"]], rows, count
            ),
        }
        for title, rows in recovery.groupby(arm_titles(recovery), sort=False)
        if count
    ]


def report(
    out: Path,
    output: Path,
    after: Path,
    arms: list[Arm],
    audits: dict[str, Path],
    episodes: int,
    settings: dict[str, Any],
    rehearsals: list[Path],
) -> None:
    tables = read_tables(output)
    figures = [
        {
            "name": name,
            "caption": CAPTIONS[name.partition("-")[0]],
            "png": b64encode((output / "figures" / f"{name}.png").read_bytes()).decode(),
        }
        for name in sheets(tables)
    ]
    templates = Environment(
        loader=FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=True,
        undefined=StrictUndefined,
    )
    page = templates.get_template("report.html").render(
        answers=list(verdicts.answers(tables)),
        warnings=verdicts.warnings(tables),
        colors=COLORS,
        names=NAMES,
        figures=figures,
        tables={
            name: _cells(
                tables[name], tuple(h for h in _HIDDEN if (name, h) != ("probes", "inputs"))
            )
            for name in _SHOWN
            if name in tables
        },
        audits={
            world: json.loads((folder / AUDIT).read_text())["text"]
            for world, folder in audits.items()
        },
        viewer=_viewer(arms, latest(tables["recovery"]), episodes),
        settings=json.dumps(settings, indent=2, ensure_ascii=False),
        provenance=_cells(provenance.stored_work(arms), ()),
        rehearsals=_cells(provenance.rehearsed(rehearsals), ()),
    )
    with atomically(output / "report.html") as partial:
        partial.write_text(page)
