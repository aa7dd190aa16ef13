"""The cells and the caption of a table that a config asks for by name, such as the paper's."""

from typing import Any

import pandas as pd

from worldprobe.analysis.layouts import SHOWN
from worldprobe.config import Table
from worldprobe.report.formats import arm_titles

CREDIT = "In parentheses: the values of Li, Cao and Cheung (NeurIPS 2024)."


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
    items, values = SHOWN[table.of]
    lines: dict[str, dict[str, str]] = {}
    for title, row in zip(arm_titles(rows), rows.to_dict("records"), strict=True):
        for value, heading in values.items():
            column = " ".join([*(row[item] for item in items), heading]).strip()
            lines.setdefault(title, {"model": title})[column] = _cell(row, value)
    return pd.DataFrame(list(lines.values()) or {"model": []}).fillna("")


def caption(table: Table) -> str:
    seeds = (
        "the models' training seeds"
        if table.of == "planning"
        else "the probe's seeds, for one model"
    )
    parts = [table.caption, f"± is the standard deviation over {seeds}."]
    if table.published:
        parts.append(CREDIT)
    return " ".join(filter(None, parts))
