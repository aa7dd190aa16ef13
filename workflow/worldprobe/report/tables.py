"""The stage `tables`: it writes what `analysis` computes from the probes."""

from pathlib import Path

from worldprobe.analysis import interventions
from worldprobe.analysis.layouts import tidy
from worldprobe.analysis.probing import probing_tables
from worldprobe.config import Report
from worldprobe.formats.arms import Arm
from worldprobe.formats.models import read_record
from worldprobe.formats.schemas import PLANNING
from worldprobe.formats.tables import read_csv, write_csv
from worldprobe.io.files import atomically
from worldprobe.report import layouts, outputs
from worldprobe.report.formats import latex, markdown
from worldprobe.report.outputs import table_file
from worldprobe.report.publication import for_papers
from worldprobe.report.summary import write_summary


def tables(out: Path, planning: Path, arms: list[Arm], settings: Report) -> None:
    built = probing_tables(arms, settings)
    if outputs.has_causal_tables(arms):
        built |= interventions.build(arms, settings.bootstrap)
    for name, rows in built.items():
        write_csv(rows, out / table_file(name))
    for name in PLANNING:
        built[name] = read_csv(planning / table_file(name))
    blocks = {arm.model: read_record(arm.runs[0].subject.record).blocks for arm in arms}
    for name, table in settings.tables.items():
        rows = tidy(table, built, blocks)
        write_csv(rows, out / table_file(name))
        for suffix, form in (("md", markdown), ("tex", latex)):
            with atomically(out / table_file(name, suffix)) as partial:
                partial.write_text(form(layouts.cells(table, rows), layouts.caption(table)))
    for name, text in for_papers(built).items():
        with atomically(out / table_file(name, "tex")) as partial:
            partial.write_text(text)
    write_summary(out, built)
