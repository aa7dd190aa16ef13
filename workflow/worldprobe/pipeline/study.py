"""What the Snakefile asks: paths, inputs and resources, looked up by a job's stamp."""

import json
import os
import shlex
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from worldprobe.config import TABLES, Config
from worldprobe.errors import InputError
from worldprobe.io.digests import digest
from worldprobe.io.files import write_json
from worldprobe.pipeline import gpus, store
from worldprobe.pipeline.graph import Graph
from worldprobe.pipeline.jobs import Job
from worldprobe.pipeline.resources import request
from worldprobe.pipeline.settings import load_config
from worldprobe.pipeline.stages import PACKAGE, STAGES

_SCRATCH = Path(".snakemake/worldprobe")
_SNAPSHOT = "WORLDPROBE_CONFIG_SNAPSHOT"
_MALLOC = ("hugetlb=1", f"mmap_threshold={2**25}", f"trim_threshold={2**31}")
"""glibc otherwise returns each large tensor's memory to the system, and faults it in again.
Before 2.35, it ignores an `mmap_threshold` above this one."""
ALLOCATOR = {
    "GLIBC_TUNABLES": os.environ.get(
        "GLIBC_TUNABLES", ":".join(f"glibc.malloc.{setting}" for setting in _MALLOC)
    )
}
Wildcards = Any


class Study:
    def __init__(self, overlay: Mapping[str, Any]) -> None:
        self.began = time.time()
        try:
            if snapshot := os.environ.get(_SNAPSHOT):
                self.config = Config.model_validate(json.loads(Path(snapshot).read_text()))
            else:
                self.config = load_config(overlay)
            self.graph = Graph(self.config)
            self.jobs = {job.stamp: job for job in self.graph.jobs.by_key.values()}
            for job in () if snapshot else self.jobs.values():
                if job.marker.exists() and not store.finished(job.folder):
                    store.drop_markers(job.folder)  # someone has deleted files in it
            # Only work that is yet to be done waits for the check, which so never causes a rerun.
            self.waiting = {job for job in self.graph.pending() if STAGES[job.rule].revision}
            if self.waiting and not snapshot:
                store.drop_markers(self.graph.check.folder)  # the Hub's cache may have been purged
        except InputError as error:
            sys.exit(f"error: {error}")
        self.output, self.store = Path(self.config.output), Path(self.config.store)
        self.tables = [str(self.output / "tables" / f"{name}.csv") for name in TABLES]
        self.targets = [
            *self.markers(self.graph.tables, self.graph.figures, self.graph.report),
            *self.tables,
            *(str(self.output / name) for name in ("figures", "report.html")),
        ]

    def is_current(self) -> bool:
        """Markers' names vouch for the settings, but another study may have redone a shared job."""
        if not all(map(os.path.exists, self.targets)):
            return False
        markers = (job.marker for job in self.jobs.values())
        newest = max(marker.stat().st_mtime_ns for marker in markers if marker.exists())
        return newest == self.graph.report.marker.stat().st_mtime_ns

    def marker(self, rule: str) -> str:
        return str(self.store / rule / "{job}" / store.MARKER)

    def log(self, rule: str) -> str:
        return str(self.store / "logs" / rule / "{job}.{stamp}.log")

    def benchmark(self, rule: str) -> str:
        return str(self.store / "benchmarks" / rule / "{job}.{stamp}.tsv")

    def inputs(self, wildcards: Wildcards) -> list[str]:
        job = self.jobs[wildcards.stamp]
        return self.markers(*job.upstream, *[self.graph.check] * (job in self.waiting))

    def markers(self, *jobs: Job) -> list[str]:
        return [str(job.marker) for job in jobs]

    def spec(self, wildcards: Wildcards) -> str:
        return self.jobs[wildcards.stamp].spec

    def resources(self, job: Job | None = None) -> dict[str, Callable[..., int]]:
        def resource(name: str) -> Callable[..., int]:
            return lambda wildcards, input, attempt: int(
                getattr(request(job or self.jobs[wildcards.stamp], attempt), name)
            )

        return {name: resource(name) for name in ("mem_mb", "runtime", "gpu")}

    def group(self, wildcards: Wildcards) -> str:
        """Small jobs before the models' are grouped apart from those after, to avoid cycles."""
        job = self.jobs[wildcards.stamp]
        return "data" if all(u.rule == "synthesize" for u in job.upstream) else "verdicts"

    def threads(self, cores: int | None) -> int:
        """All cores for one torch job, or an equal share for each local GPU."""
        return max(1, (cores or os.cpu_count() or 1) // max(1, len(gpus.visible())))

    def shell_prefix(self) -> str:
        """Rules import this package through a folder that holds nothing else."""
        folder = _SCRATCH / digest(str(PACKAGE))
        folder.mkdir(parents=True, exist_ok=True)
        with suppress(FileExistsError):
            (folder / PACKAGE.name).symlink_to(PACKAGE)
        variables = {
            **ALLOCATOR,
            "PYTHONPATH": folder,
            "PYTHONSAFEPATH": 1,
            "PYTHONNOUSERSITE": 1,
            "PYTHONUNBUFFERED": 1,
            "PYTHONUTF8": 1,
            "HF_HUB_DISABLE_PROGRESS_BARS": 1,
            "WORLDPROBE_ALLOW_CPU": self.config.compute.allow_cpu,
            "WORLDPROBE_CHECKPOINT_MINUTES": self.config.compute.checkpoint_minutes,
        }
        exports = " ".join(f"{name}={shlex.quote(str(value))}" for name, value in variables.items())
        return f"set -euo pipefail; export {exports}; "

    def freeze(self) -> None:
        """Cluster jobs load the Snakefile again. They get this config, even if the file is edited."""
        settings = self.config.model_dump(mode="json")
        path = _SCRATCH / f"{digest(settings)}.json"
        write_json(path, settings)
        os.environ[_SNAPSHOT] = str(path)

    def summary(self) -> str:
        if not self.graph.report.marker.exists():
            return ""
        places = "\n".join(
            f"  {self.output / name}" for name in ("report.html", "figures", "tables")
        )
        return f"\n{(self.graph.tables.folder / 'summary.txt').read_text()}\nResults:\n{places}"

    def failures(self) -> str:
        """The causes, which would otherwise lie far above the end of Snakemake's output."""
        causes = {}
        for job in self.jobs.values():
            log = Path(self.log(job.rule).format(job=job.folder.name, stamp=job.stamp))
            if log.exists() and log.stat().st_mtime >= self.began - 1:
                cause = f"\n{log.read_text(errors='replace')}".partition("\nerror: ")[2].strip()
                causes[cause] = ": ".join(filter(None, ["error", job.about, cause]))
        return "".join(f"\n{line}\n" for cause, line in causes.items() if cause)
