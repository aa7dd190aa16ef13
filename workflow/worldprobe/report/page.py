"""The stage `report`: one HTML file that opens offline."""

import json
from base64 import b64encode
from pathlib import Path
from typing import Any

import pandas as pd
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from worldprobe.analysis import verdicts
from worldprobe.analysis.rows import KEY, Row, identified, latest
from worldprobe.formats.arms import Arm
from worldprobe.formats.audit import AUDIT
from worldprobe.formats.tables import read_stage_tables
from worldprobe.io.files import atomically
from worldprobe.report import interventions, provenance, sentences
from worldprobe.report.answers import agreements, answers
from worldprobe.report.facts import SOURCES
from worldprobe.report.figures import CAPTIONS, sheets
from worldprobe.report.formats import arm_titles, number, with_interval
from worldprobe.report.outputs import REPORT, figure_file
from worldprobe.report.plots import COLORS, NAMES
from worldprobe.report.viewer import episodes_of, first_example

_SHOWN = (
    *("planning", "lengths", "failures", "verdicts", "recovery", "abstractions", "leads"),
    *("differences", "breakdowns", "reasoning", "sites", "probes"),
)
_ALWAYS_HIDDEN = ("dataset", "train_on", "model", "kind", "levels", "baseline_recovery", "gloss")
_HIDDEN = {"recovery": ("inputs",), "abstractions": ("predicates",)}


def _cells(table: pd.DataFrame, hidden: tuple[str, ...] = ()) -> dict[str, Any]:
    """A table for reading: intervals are folded into their estimates."""
    table = table.dropna(axis=1, how="all")
    hidden += _ALWAYS_HIDDEN
    names = [c for c in table.columns if c not in hidden and not c.endswith(("_low", "_high"))]

    def cell(row: Any, name: str) -> str:
        if pd.isna(row[name]):
            return ""
        if f"{name}_low" in row and name != "bits":
            return with_interval(row, name)
        is_rate = name != "bits" and not name.endswith("squared_error")
        return (
            format(row[name], ".1f" if is_rate else ".3g")
            if isinstance(row[name], float)
            else str(row[name])
        )

    rows = [[cell(row, name) for name in names] for row in table.to_dict("records")]
    return {"columns": [name.replace("_", " ") for name in names], "rows": rows}


def _arm_of(arms: list[Arm], model: Row) -> Arm:
    """The last step of the model that a row names."""
    wanted = (
        model["experiment"],
        model["adaptation"],
        None if pd.isna(model["seed"]) else model["seed"],
    )
    found = identified(arms)
    return [arm for key, arm in found if (arm.experiment, arm.adaptation, key["seed"]) == wanted][
        -1
    ]


def _viewer(arms: list[Arm], recovery: pd.DataFrame, count: int) -> list[dict[str, Any]]:
    return [
        {
            "title": title,
            "episodes": episodes_of(_arm_of(arms, rows[KEY].iloc[0].to_dict()), rows, count),
        }
        for title, rows in recovery.groupby(arm_titles(recovery), sort=False)
        if count
    ]


def _templates() -> Environment:
    templates = Environment(
        loader=FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=True,
        undefined=StrictUndefined,
    )
    templates.filters |= {"interval": with_interval, "number": number}
    templates.globals |= {
        "colors": COLORS,
        "names": NAMES,
        "thresholds": verdicts,
        "sources": SOURCES,
    }
    return templates


def report(
    out: Path,
    tabulated: list[Path],
    drawn: Path,
    arms: list[Arm],
    audits: dict[str, Path],
    episodes: int,
    settings: dict[str, Any],
    rehearsals: list[Path],
) -> None:
    tables = read_stage_tables(tabulated)
    audited = {world: json.loads((folder / AUDIT).read_bytes()) for world, folder in audits.items()}
    figures = [
        {
            "name": name,
            "caption": CAPTIONS[name.partition("-")[0]],
            "png": b64encode((drawn / figure_file(name, "png")).read_bytes()).decode(),
        }
        for name in sheets(tables)
    ]
    coinciding = [
        sentences.coincide(world, pair)
        for world, found in audited.items()
        for pair in found.get("coincide", ())
    ]
    found = answers(tables)
    overview = f"overview-{found[0].model['dataset']}"
    page = (
        _templates()
        .get_template("report.html")
        .render(
            answers=found,
            example=first_example(_arm_of(arms, found[0].model)),
            overview=next((figure for figure in figures if figure["name"] == overview), None),
            coinciding=coinciding,
            agreements=agreements(tables),
            warnings=[
                *sentences.overlaps(tables["overlap"]),
                *provenance.quantised(arms),
            ],
            interventions=interventions.section(tables),
            figures=[figure for figure in figures if figure["name"] != overview],
            tables={
                name: _cells(tables[name], _HIDDEN.get(name, ()))
                for name in _SHOWN
                if name in tables and len(tables[name])
            },
            audits={world: found["text"] for world, found in audited.items()},
            viewer=_viewer(arms, latest(tables["recovery"]), episodes),
            settings=json.dumps(settings, indent=2, ensure_ascii=False),
            provenance=_cells(provenance.stored_work(arms)),
            rehearsals=_cells(provenance.rehearsed(rehearsals)),
        )
    )
    with atomically(out / REPORT) as partial:
        partial.write_text(page, encoding="utf-8")
