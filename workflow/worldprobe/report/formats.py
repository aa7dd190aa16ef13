"""Tables as CSV, Markdown and LaTeX. In each, users' text stays text."""

import re
from pathlib import Path
from typing import Any

import pandas as pd
from tabulate import tabulate

from worldprobe.data.files import atomically

_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_TEXT = ["experiment", "dataset", "train_on", "model", "predicate", "group", "versus"]


def _each_text(table: pd.DataFrame, change: Any) -> pd.DataFrame:
    texts = table.select_dtypes(exclude=["number", "bool"]).columns
    return table.assign(
        **{c: table[c].map(lambda v: change(v) if isinstance(v, str) else v) for c in texts}
    )


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    safe = _each_text(table, lambda text: f"'{text}" if _FORMULA.match(text) else text)
    with atomically(path) as partial:
        safe.round({c: 6 if c == "loss" else 3 for c in safe}).to_csv(partial, index=False)


def read_csv(path: Path) -> pd.DataFrame:
    types: dict[Any, Any] = dict.fromkeys(_TEXT, str) | dict.fromkeys(
        ["step", "layer", "width", "depth"], "Int64"
    )
    table = pd.read_csv(path, dtype=types, keep_default_na=False, na_values=[""])
    return _each_text(
        table, lambda text: text[1:] if text[:1] == "'" and _FORMULA.match(text) else text
    )


def markdown(cells: pd.DataFrame, caption: str = "") -> str:
    def escape(text: object) -> str:
        return re.sub(r"([\\`*|<>\[\]$&]|(?<!\w)_|_(?!\w))", r"\\\1", str(text))

    rows = [[escape(cell) for cell in row] for row in cells.to_numpy()]
    table = tabulate(rows, [escape(c) for c in cells.columns], "github", disable_numparse=True)
    return f"{escape(caption)}\n\n{table}\n".lstrip()


def latex(cells: pd.DataFrame, caption: str = "") -> str:
    """It needs the package booktabs."""
    special = {c: rf"\{c}" for c in "&%$#_{}"} | {
        "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}",
        "<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "±": r"$\pm$", "[": "{[}", "]": "{]}",
    }  # fmt: skip

    def escape(text: object) -> str:
        return str(text).translate(str.maketrans(special))

    head, *body = (
        " & ".join(map(escape, row)) + r" \\" for row in [cells.columns, *cells.to_numpy()]
    )
    lines = [
        r"\begin{table}", r"\centering", rf"\caption{{{escape(caption)}}}",
        rf"\begin{{tabular}}{{{'l' * len(cells.columns)}}}", r"\toprule", head, r"\midrule", *body,
        r"\bottomrule", r"\end{tabular}", r"\end{table}",
    ]  # fmt: skip
    return "\n".join(lines) + "\n"


def with_interval(row: Any, name: str) -> str:
    if pd.isna(row[name]):
        return "n/a"
    return f"{row[name]:z.0f} [{row[f'{name}_low']:z.0f}, {row[f'{name}_high']:z.0f}]"


def latest(table: pd.DataFrame) -> pd.DataFrame:
    """Of each series of checkpoints, only the last."""
    steps = table["step"].fillna(-1)
    return table[
        steps == steps.groupby([table["experiment"], table["adaptation"]]).transform("max")
    ]


def arm_titles(table: pd.DataFrame) -> "pd.Series[str]":
    """For each row, a title that tells its arm from the table's others."""
    unnamed = table["experiment"] == table["dataset"] + "-" + table["model"]
    names = table["model"].where(unnamed, table["experiment"])
    if names.nunique() < table["experiment"].nunique():
        names = table["experiment"]
    return names + " " + table["adaptation"].replace({"icl": "ICL", "sft": "SFT"})
