"""Which of a study's jobs are done. This only reads the store."""

import os
from collections.abc import Iterable

from worldprobe.pipeline import store
from worldprobe.pipeline.graph import Graph
from worldprobe.pipeline.jobs import Job


class Status:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.manifests = {job: store.finished(job.folder) for job in graph.jobs}
        self.done = set(filter(self._is_done, graph.jobs))
        self.damaged: set[Job] = set()
        self.needed: set[Job] = set()
        """What has to run before the results are current, gates aside."""
        self._gates = {gate for gates in graph.gates.values() for gate in gates}
        # Work that was removed is made again only for a job that needs it.
        stale = (job for job in graph.jobs if self.manifests[job] or job.rule in graph.results)
        self.require(job for job in stale if job not in self.done)

    def _is_done(self, job: Job) -> bool:
        manifest, output = self.manifests[job], self.graph.output
        if not manifest or manifest.stamp != job.spec.stamp or job.stage.repeats:
            return False
        inputs = [found for upstream in job.upstream if (found := self.manifests[upstream])]
        # Another study may have made an input again, with another result.
        if (
            len(inputs) == len(job.upstream)
            and job.spec.fingerprint(inputs) != manifest.fingerprint
        ):
            return False
        return (
            (job.folder / store.MARKER.format(stamp=job.spec.stamp)).exists()
            and store.is_published(output, manifest)
            and all(os.path.lexists(output / name) for name in job.spec.publishes)
        )

    def require(self, jobs: Iterable[Job]) -> None:
        """These jobs are to run. So are the inputs that they lack, and all that uses any of those."""
        users: dict[Job, list[Job]] = {job: [] for job in self.graph.jobs}
        for job in self.graph.jobs:
            for upstream in job.upstream:
                users[upstream].append(job)
        inspected, queue = set[Job](), list(jobs)
        while queue:
            job = queue.pop()
            self.done.discard(job)
            if job in self.needed or job in self._gates:
                continue
            self.needed.add(job)
            self.damaged.update(filter(self._is_damaged, {*job.upstream} - inspected))
            inspected.update(job.upstream)
            queue += (u for u in job.upstream if u not in self.done or u in self.damaged)
            queue += users[job]

    def _is_damaged(self, job: Job) -> bool:
        """Only files with a late time are read here. Every job reads all its inputs' files."""
        manifest = self.manifests[job]
        if not manifest or job not in self.done or not store.was_touched(job.folder, manifest):
            return False
        return not store.is_intact(job.folder, manifest)

    def is_new(self, job: Job) -> bool:
        """Whether the job will compute, as opposed to finding that its stored work still holds."""
        manifest = self.manifests[job]
        return not manifest or manifest.users_files not in (None, job.spec.users_files)

    def waits_for(self, job: Job) -> list[Job]:
        """A finished job needs nothing, but keeps its finished inputs, so that graphs show them."""
        gates = self.graph.gates.get(job, [])
        if job in self.done:
            return [other for other in (*job.upstream, *gates) if other in self.done]
        # The check also restores a purged model, which even a job that reuses its work may need.
        return [*job.upstream, *(g for g in gates if g.stage.repeats or self.is_new(job))]
