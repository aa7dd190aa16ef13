"""The few lines that a run ends with."""

from pathlib import Path

from worldprobe.analysis.rows import Tables
from worldprobe.report.answers import agreements, answers
from worldprobe.report.sentences import overlaps
from worldprobe.report.words import counted

SUMMARY = "summary.txt"
LINES = 12
"""The models share these. One more line may count the models left out, and one may warn."""


def headline(tables: Tables) -> str:
    """The first model gets the sentences of the report's first screen, and the others one line each."""
    if not (found := answers(tables)):  # a task without answers, before it is probed
        return ""
    first, *others = found
    lines = [f"{first.title}: {first.task}", *(f"  {text}" for text in first.findings)]
    lines += agreements(tables)[:2]
    room = LINES - len(lines)
    lines += [f"{answer.title}: {answer.task}" for answer in others[:room]]
    if len(others) > room:
        lines.append(f"The tables have {counted(len(others) - room, 'more model')}.")
    if warnings := overlaps(tables["overlap"]):
        lines.append(f"warning: {warnings[0]} See overlap.csv.")
    return "".join(f"{' '.join(line.splitlines())}\n" for line in lines)


def write_summary(out: Path, tables: Tables) -> None:
    (out / SUMMARY).write_text(headline(tables))
