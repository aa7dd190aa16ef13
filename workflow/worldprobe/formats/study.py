"""`study.json`, which says what a study wrote into its output folder."""

import json
import os
from pathlib import Path
from typing import Any

import pandas as pd

from worldprobe.errors import InputError
from worldprobe.formats.arms import ARMS, Arm
from worldprobe.formats.manifest import FORMAT, check_format
from worldprobe.formats.tables import read_csv
from worldprobe.io.files import write_json

STUDY = "study.json"


def write_study(output: Path, arms: list[Arm], files: list[Path]) -> None:
    """`files` are relative to `output`."""
    study = {
        "format": FORMAT,
        "root": os.path.relpath(Path.cwd(), output.resolve()),  # where the arms' paths start
        "files": files,
        "arms": ARMS.dump_python(arms, mode="json"),
    }
    write_json(output / STUDY, study)


def read_study(output: Path) -> dict[str, Any]:
    try:
        study = json.loads((output / STUDY).read_text())
    except FileNotFoundError:
        raise InputError(f"{output} holds no finished study; run it first") from None
    check_format(output, study["format"])
    return dict(study)


def _table_files(output: Path) -> tuple[list[Path], list[Path]]:
    """The tool's own tables, and those of `report.tables`, which alone come with LaTeX."""
    files = [output / name for name in read_study(output)["files"]]
    asked = [file.with_suffix(".csv") for file in files if file.suffix == ".tex"]
    return [file for file in files if file.suffix == ".csv" and file not in asked], asked


def read_own_tables(output: Path) -> dict[str, pd.DataFrame]:
    """The tables that every study has, by name, whatever names `report.tables` has taken."""
    return {file.stem: read_csv(file) for file in _table_files(output)[0]}


def read_tables(output: Path) -> dict[str, pd.DataFrame]:
    """The tables of the last run, and not other files that someone keeps beside them."""
    return {file.stem: read_csv(file) for files in _table_files(output) for file in files}
