"""Tables as CSV, in which users' text stays text."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from worldprobe.formats.schemas import SCHEMAS
from worldprobe.io.files import atomically

_FORMULA = re.compile(r"'*[=+\-@\t\r]")


def frame(rows: Iterable[Mapping[Any, Any]], dtypes: Mapping[str, str]) -> pd.DataFrame:
    """The rows as a table with exactly these columns. A value that a row lacks is empty."""
    found = pd.DataFrame(list(rows))
    if undeclared := found.columns.difference(list(dtypes)).tolist():
        raise ValueError(f"the table's schema does not declare the columns {undeclared}")
    return found.reindex(columns=list(dtypes)).astype(dict(dtypes))


def _each_text(table: pd.DataFrame, change: Any) -> pd.DataFrame:
    texts = table.select_dtypes(exclude=["number", "bool"]).columns
    return table.assign(
        **{c: table[c].map(lambda v: change(v) if isinstance(v, str) else v) for c in texts}
    )


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    safe = _each_text(table, lambda text: f"'{text}" if _FORMULA.match(text) else text)
    with atomically(path) as partial:
        rounded = {c: 6 if c == "loss" else 3 for c in safe if not c.endswith("squared_error")}
        safe.round(rounded).to_csv(partial, index=False)


def read_csv(path: Path) -> pd.DataFrame:
    """A table with its schema's types. Those of `report.tables` take their columns from recovery.csv."""
    dtypes: dict[Any, Any] = SCHEMAS.get(path.stem, SCHEMAS["recovery"]).dtypes
    table = pd.read_csv(path, dtype=dtypes, keep_default_na=False, na_values=[""])
    return _each_text(
        table, lambda text: text[1:] if text[:1] == "'" and _FORMULA.match(text) else text
    )


def read_tables(files: Iterable[Path], own_only: bool = False) -> dict[str, pd.DataFrame]:
    """The tables among these files, by name.

    Args:
        files: The files that a study wrote.
        own_only: Whether to leave out those of `report.tables`, which alone come with Markdown.
    """
    tables = [file for file in files if file.parent.name != "figures"]
    asked = [file.with_suffix(".csv") for file in tables if file.suffix == ".md"]
    own = [file for file in tables if file.suffix == ".csv" and file not in asked]
    return {file.stem: read_csv(file) for file in (own if own_only else [*own, *asked])}


def read_stage_tables(folders: Iterable[Path]) -> dict[str, pd.DataFrame]:
    """The tool's own tables in the folders of the stages `score_plans` and `tables`."""
    return read_tables(
        (file for f in folders for file in sorted(f.glob("tables/*"))), own_only=True
    )
