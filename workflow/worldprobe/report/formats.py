"""Tables as Markdown and LaTeX. In each, users' text stays text."""

import re
from typing import Any

import pandas as pd
from tabulate import tabulate

_MARKUP = re.compile(r"[\\`*|<>\[\]$&~]|(?<!\w)_|_(?!\w)")
_BLOCK = re.compile(r"^(\d*)([#+\-=.)])")
"""What would make a heading, a list or a rule of a paragraph that starts with it."""


def _one_line(text: object) -> str:
    return " ".join(str(text).split())


def markdown(cells: pd.DataFrame, caption: str = "") -> str:
    def escape(text: object) -> str:
        return _MARKUP.sub(r"\\\g<0>", _one_line(text))

    rows = [[escape(cell) for cell in row] for row in cells.to_numpy()]
    table = tabulate(rows, [escape(c) for c in cells.columns], "github", disable_numparse=True)
    paragraph = _BLOCK.sub(r"\1\\\2", escape(caption))
    return f"{paragraph}\n\n{table}\n".lstrip()


def latex(cells: pd.DataFrame, caption: str = "") -> str:
    """It needs the package booktabs."""
    special = {c: rf"\{c}" for c in "&%$#_{}"} | {
        "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}",
        "<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "±": r"$\pm$", "[": "{[}", "]": "{]}",
        "\u201c": "``", "\u201d": "''",
        "*": "{*}",  # after a row's end, a bare [ or * would be read as its argument
    }  # fmt: skip

    def escape(text: object) -> str:
        return _one_line(text).translate(str.maketrans(special))

    head, *body = (
        " & ".join(map(escape, row)) + r" \\" for row in [cells.columns, *cells.to_numpy()]
    )
    lines = [
        r"\begin{table}", r"\centering\scriptsize", r"\setlength{\tabcolsep}{3pt}",
        rf"\caption{{{escape(caption)}}}",
        rf"\begin{{tabular}}{{{'l' * len(cells.columns)}}}", r"\toprule", head, r"\midrule", *body,
        r"\bottomrule", r"\end{tabular}", r"\end{table}",
    ]  # fmt: skip
    return "\n".join(lines) + "\n"


def number(value: Any) -> str:
    return "n/a" if pd.isna(value) else f"{value:z.0f}"


def with_interval(row: Any, name: str) -> str:
    if pd.isna(row.get(name)):
        return "n/a"
    return f"{row[name]:z.0f} [{row[f'{name}_low']:z.0f}, {row[f'{name}_high']:z.0f}]"


def arm_titles(table: pd.DataFrame) -> "pd.Series[str]":
    """For each row, a title that tells its model from the table's others."""
    unnamed = table["experiment"] == table["dataset"] + "-" + table["model"]
    names = table["model"].where(unnamed, table["experiment"])
    if names.nunique() < table["experiment"].nunique():
        names = table["experiment"]
    titles = names + " " + table["adaptation"].replace({"icl": "ICL", "sft": "SFT"})
    seeds = table.reindex(columns=["seed"])["seed"]  # tables that pool their seeds have none
    several = seeds.groupby(titles).transform("nunique") > 1
    return titles.mask(several, titles + ", seed " + seeds.astype(str))
