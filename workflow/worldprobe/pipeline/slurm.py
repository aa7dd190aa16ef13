"""What the SLURM plugin leaves to us: time limits, pre-emption, and clusters without accounting."""

import math
import os
import subprocess
import threading
import time
from pathlib import Path

from worldprobe.errors import InputError

POLL_SECONDS = 30


def _ask(*command: str) -> str | None:
    """The output of one of SLURM's commands, or None if it fails."""
    try:
        return subprocess.run(
            command, capture_output=True, text=True, check=True, timeout=60
        ).stdout
    except (OSError, subprocess.SubprocessError):
        return None


def is_up() -> bool:
    return bool(_ask("sinfo", "--noheader"))


def status_command() -> str:
    """The plugin takes `sacct` wherever it is installed, and without accounting never sees a job."""
    return "squeue" if _ask("sacct", "--noheader", "--jobs=1") is None else "sacct"


def seconds(duration: str) -> float:
    """From SLURM's `[days-][hours:]minutes:seconds`. Any other word means that there is no limit."""
    parts = duration.strip().replace("-", ":").split(":")[::-1]
    if not all(map(str.isdigit, parts)):
        return math.inf
    return sum(int(part) * unit for part, unit in zip(parts, (1, 60, 3600, 86400), strict=False))


def deadline() -> float:
    """When this job should pause, so that it has saved its work before its time is up."""
    job = os.environ.get("SLURM_JOB_ID")
    left = seconds((job and _ask("squeue", "--noheader", "--format=%L", f"--jobs={job}")) or "")
    return time.monotonic() + left - min(max(left / 10, 10), 300)


def go_on_in_another_job() -> None:
    """Puts this job back into the queue. Snakemake sees it as still waiting, so no retry is used."""
    print("the time limit is near: the work is saved, and goes on in another job", flush=True)
    if _ask("scontrol", "requeue", os.environ["SLURM_JOB_ID"]) is not None:
        time.sleep(600)  # SLURM ends this process
    raise InputError(
        "the job ran out of time, and the cluster refused to queue it again; its work is saved, "
        "so run again, or raise `compute.max_hours` or the profile's `retries`"
    )


def _preempted() -> set[str]:
    listed = _ask("squeue", "--me", "--noheader", "--states=PREEMPTED", "--format=%i %Z") or ""
    jobs = (line.partition(" ") for line in listed.splitlines())
    return {job for job, _, folder in jobs if Path(folder) == Path.cwd()}


def requeue_preempted_jobs() -> None:
    """Where pre-emption cancels a job, the plugin would wait for it for ever."""
    earlier = _preempted()

    def watch() -> None:
        while True:
            time.sleep(POLL_SECONDS)
            for job in _preempted() - earlier:
                _ask("scontrol", "requeue", job)

    threading.Thread(target=watch, daemon=True).start()
