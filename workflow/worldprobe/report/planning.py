"""The stage `score_plans`: all that can be reported before any activation is dumped."""

from pathlib import Path

from worldprobe.analysis.planning import planning_tables
from worldprobe.config import Report
from worldprobe.formats.arms import Arm
from worldprobe.formats.tables import write_csv
from worldprobe.report.links import copy_episodes, link_folders
from worldprobe.report.outputs import episode_copies, own_table_file, weight_links
from worldprobe.report.summary import write_summary


def score_plans(out: Path, output: Path, arms: list[Arm], settings: Report) -> None:
    built = planning_tables(arms, settings.bootstrap)
    for name, rows in built.items():
        write_csv(rows, output / own_table_file(name, settings))
    copy_episodes(output, episode_copies(arms))
    link_folders(output, weight_links(arms))
    write_summary(out, built)
