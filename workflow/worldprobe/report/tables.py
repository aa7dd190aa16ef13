"""The stage `tables`: it writes what `analysis` computes from the probes, and then study.json."""

from pathlib import Path

from worldprobe.analysis import interventions
from worldprobe.analysis.layouts import tidy
from worldprobe.analysis.probing import probing_tables
from worldprobe.config import Report
from worldprobe.formats.arms import Arm
from worldprobe.formats.models import read_record
from worldprobe.formats.study import STUDY, write_study
from worldprobe.formats.tables import read_csv, write_csv
from worldprobe.io.files import atomically
from worldprobe.report import layouts, outputs
from worldprobe.report.formats import latex, markdown
from worldprobe.report.links import link_folders
from worldprobe.report.outputs import own_table_file, table_file
from worldprobe.report.summary import write_summary


def tables(out: Path, output: Path, after: Path, arms: list[Arm], settings: Report) -> None:
    built = probing_tables(arms, settings)
    if outputs.has_causal_tables(arms):
        built |= interventions.build(arms, settings.bootstrap)
    for name, rows in built.items():
        write_csv(rows, output / own_table_file(name, settings))
    for name in outputs.PLANNING_TABLES:
        built[name] = read_csv(output / own_table_file(name, settings))
    blocks = {arm.model: read_record(arm.runs[0].subject.record).blocks for arm in arms}
    for name, table in settings.tables.items():
        rows = tidy(table, built, blocks)
        write_csv(rows, output / table_file(name))
        for suffix, form in (("md", markdown), ("tex", latex)):
            with atomically(output / table_file(name, suffix)) as partial:
                partial.write_text(form(layouts.cells(table, rows), layouts.caption(table)))
    link_folders(output, outputs.probe_links(arms))
    files = [
        *outputs.planning_files(arms, settings),
        *outputs.table_files(arms, settings),
        *outputs.activation_links(arms),
    ]
    write_study(output, arms, [file for file in files if file != Path(STUDY)])
    write_summary(out, built)
