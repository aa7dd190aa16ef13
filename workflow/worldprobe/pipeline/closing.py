"""The lines that a run ends with."""

from collections.abc import Mapping
from pathlib import Path

from worldprobe.pipeline.jobs import Job
from worldprobe.pipeline.status import Status

FAILURES = "Failed:"


def summary(status: Status) -> str:
    """The headline of the furthest results that are current, and where they are."""
    results, output = status.graph.results, status.graph.output
    for last, source, place in (
        ("report", "tables", "report.html"),
        ("score_plans", "score_plans", "tables/planning.csv"),
    ):
        if results[last] in status.done:
            headline = (results[source].folder / "summary.txt").read_text().rstrip()
            return f"\n{headline}\n\nResults: {output / place}"
    return ""


def failures(logs: Mapping[Job, Path], began: float) -> str:
    """The cause in the log of each unfinished job, which lies far above the end of the output."""
    lines = {}
    for job, log in logs.items():
        if log.exists() and log.stat().st_mtime >= began - 1:
            text = f"\n{log.read_text(errors='replace')}".rstrip()
            last = text.rpartition("\n")[2] or "it printed nothing"
            cause = text.partition("\nerror: ")[2] or f"{job.rule} ended with: {last} (see {log})"
            lines[cause] = ": ".join(filter(None, ["error", job.about, cause]))
    return "\n".join(["", FAILURES, *lines.values()]) if lines else ""
