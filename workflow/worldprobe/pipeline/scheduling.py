"""The order in which jobs should start, and how many threads each takes."""

from worldprobe.formats.models import RECORD, read_record
from worldprobe.pipeline.graph import Graph
from worldprobe.pipeline.jobs import Job

TINY, SMALL = 20_000_000, 200_000_000
"""Sizes of models, in parameters."""
_ALONE = ("rehearse", "finetune")


def priorities(graph: Graph) -> dict[Job, int]:
    """All that leads to a trained model's score goes first, and then the rest of its work."""
    trained = [job for job in graph.jobs if any(j.rule == "finetune" for j in job.lineage())]
    scored = {run.plans for arm in graph.arms for run in arm.runs}
    first = {before for job in trained if job.folder in scored for before in job.lineage()}
    return dict.fromkeys(trained, 1) | dict.fromkeys(first, 100)


def threads(job: Job, most: int) -> int:
    """The threads of a job that runs torch on a processor, given the most that one job may have.

    The operations of a small model gain little from further threads, and crawl whenever another
    program holds up one of them. So its jobs take half the cores each and run side by side,
    except for training, which the rest of the study waits for. A tiny model's all take a quarter.
    """
    if not (job.size.record and (job.size.record / RECORD).exists()):
        return most
    parameters = read_record(job.size.record).parameters
    if parameters < TINY:
        return max(most // 4, 1)
    return max(most // 2, 1) if parameters < SMALL and job.rule not in _ALONE else most
