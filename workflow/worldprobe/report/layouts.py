"""The tables that a config asks for by name, such as the paper's, with the published values."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from worldprobe.config import Table
from worldprobe.formats.arms import IDENTITY
from worldprobe.formats.tables import read_csv
from worldprobe.report.formats import arm_titles, latest

PUBLISHED = Path(__file__).parent / "published"
CREDIT = "In parentheses: the values of Li, Cao and Cheung (NeurIPS 2024)."
_SHOWN: dict[str, tuple[list[str], dict[str, str]]] = {
    # The column that names a row's item, and the values with their titles.
    "planning": ([], {"legal": "legal", "success": "success", "optimal": "optimal"}),
    "recovery": (["predicate"], {"recovery": ""}),
    "abstractions": (["abstraction"], {"recovery": ""}),
    "embeddings": (
        ["predicate"],
        {"recovery": "with h_t", "embedding_recovery": "embedding alone"},
    ),
}


def tidy(
    table: Table, tables: Mapping[str, pd.DataFrame], blocks: Mapping[str, int]
) -> pd.DataFrame:
    """The table's rows, as its CSV has them. `blocks` is the depth of each model."""
    items, values = _SHOWN[table.of]
    states = tables["probes"].query("inputs == 'state'")
    setting = [*IDENTITY, "predicate", "width", "depth"]
    rows = tables.get(table.of, states)
    if table.of == "embeddings":
        chosen = states.loc[states["selected"].astype(bool), [*setting, "layer"]]
        rows = states.query("embedding == 'contextual'").merge(chosen)
    rows = latest(rows)
    filters = {
        "experiment": table.experiments,
        "adaptation": table.adaptations,
        "predicate": table.predicates,
    }
    for column, wanted in filters.items():
        if wanted and column in rows:
            rows = rows[rows[column].isin(wanted)]
    if table.also_layer is not None and table.of == "recovery":
        from_end = (states["model"].map(blocks) + 1) * (table.also_layer < 0)
        there = states[states["layer"] == table.also_layer + from_end]
        other = there[[*setting, "embedding"]].assign(
            also_layer=there["layer"], also_recovery=there["recovery"]
        )
        rows = rows.merge(other, how="left")
    if table.published:
        published = read_csv(PUBLISHED / f"{table.of}.csv")
        rows = rows.merge(
            published.rename(columns={v: f"published_{v}" for v in values}), how="left"
        )
    beside = ("layer", "sd", "also_", "published_", "net_recovery", *values)
    return rows[[*IDENTITY, *items, *(c for c in rows.columns if c.startswith(beside))]]


def _cell(row: Any, value: str) -> str:
    text = "n/a" if pd.isna(row[value]) else f"{row[value]:.1f}"
    if pd.notna(sd := row.get("sd" if value == "recovery" else f"{value}_sd")):
        text += f" ± {sd:.1f}"
    if pd.notna(row.get("also_layer")) and row["also_layer"] != row["layer"]:
        text += f" at layer {row['layer']}, {row['also_recovery']:.1f} at {row['also_layer']}"
    if pd.notna(published := row.get(f"published_{value}")):
        text += f" ({published:.2f})"
    return text


def cells(table: Table, rows: pd.DataFrame) -> pd.DataFrame:
    """A line for each arm, for people to read."""
    items, values = _SHOWN[table.of]
    lines: dict[str, dict[str, str]] = {}
    for title, row in zip(arm_titles(rows), rows.to_dict("records"), strict=True):
        for value, heading in values.items():
            column = " ".join([*(row[item] for item in items), heading]).strip()
            lines.setdefault(title, {"model": title})[column] = _cell(row, value)
    return pd.DataFrame(list(lines.values())).fillna("")


def caption(table: Table) -> str:
    parts = [table.caption, "± is the standard deviation over seeds.", CREDIT * table.published]
    return " ".join(filter(None, parts))
