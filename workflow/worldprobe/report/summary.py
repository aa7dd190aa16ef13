"""The few lines that a run ends with."""

from pathlib import Path

from worldprobe.analysis.rows import Tables
from worldprobe.report.answers import answers
from worldprobe.report.sentences import counted, overlaps

SUMMARY = "summary.txt"
LINES = 12
"""The models share these. One more line may count the models left out, and one may warn."""


def headline(tables: Tables) -> str:
    found, lines = answers(tables), []
    for answer in found[:LINES]:
        own = [f"{answer.title}: {answer.task}", *(f"  {text}" for text in answer.findings)]
        lines += own[: max(LINES // len(found), 1)]
    if len(found) > LINES:
        lines.append(f"The tables have {counted(len(found) - LINES, 'more model')}.")
    if warnings := overlaps(tables["overlap"]):
        lines.append(f"warning: {warnings[0]} See overlap.csv.")
    return "".join(f"{' '.join(line.splitlines())}\n" for line in lines)


def write_summary(out: Path, tables: Tables) -> None:
    (out / SUMMARY).write_text(headline(tables))
