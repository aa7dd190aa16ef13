"""The few lines that a run ends with."""

from pathlib import Path

from worldprobe.analysis.rows import Tables, latest
from worldprobe.report.formats import arm_titles
from worldprobe.report.verdicts import headline, task_verdict


def write_summary(out: Path, tables: Tables) -> None:
    planning = latest(tables["planning"])
    rows = zip(arm_titles(planning), planning.to_dict("records"), strict=True)
    plans = "".join(f"{title}: {task_verdict(row)}\n" for title, row in rows)
    (out / "summary.txt").write_text(headline(tables) if "abstractions" in tables else plans)
