"""The jobs that read from outside the store: datasets and models."""

import json
from collections.abc import Iterator
from pathlib import Path

from worldprobe.config import SPLITS, Dataset, Model, Origin, Split
from worldprobe.formats.models import model_files
from worldprobe.io.digests import file_digest
from worldprobe.pipeline.jobs import Job, Jobs
from worldprobe.worlds.catalogue import is_file, load_world

PROBLEM_BYTES = 100
"""A low guess at the size of one problem in a file."""


def world_watch(world: str) -> list[str]:
    return [file_digest(Path(world))] if is_file(world) else []


def count_episodes(dataset: Dataset, split: Split) -> int:
    """For requests to a cluster, so a file's count is only estimated."""
    if path := dataset.files.get(split):
        return Path(path).stat().st_size // PROBLEM_BYTES
    return int(getattr(dataset, split))


def episodes_job(jobs: Jobs, alias: str, dataset: Dataset, split: Split) -> Job:
    watches = world_watch(dataset.world)
    if path := dataset.files.get(split):
        kept = dataset.model_dump(include={"world", "wording", "instruction", "detours", "seed"})
        kept["files"] = {split: path}
        watches.append(file_digest(Path(path)))
    else:
        world = load_world(dataset.world)
        kept = dataset.model_dump(exclude={"files", *({*SPLITS} - {split})})
        # The world's defaults, spelt out, mean the same as nothing.
        for key, default in {**world.defaults, "variants": sorted(world.variants)}.items():
            if key in kept and json.dumps(kept[key]) == json.dumps(default):
                del kept[key]
    arguments = {"dataset": Dataset(**kept), "split": split}
    return jobs.add("synthesize", f"{alias}-{split}", f"datasets.{alias}", arguments, watches)


def model_jobs(jobs: Jobs, alias: str, model: Model) -> Iterator[tuple[int | None, Job]]:
    """The job that fetches each checkpoint, with its step."""
    changes = {
        step: c.model_dump(exclude_none=True) for step, c in sorted(model.checkpoints.items())
    }
    for step, change in changes.items() or [(None, {})]:
        given = model.model_dump(include=set(Origin.model_fields)) | change
        origin = Origin.model_validate(
            given | ({"revision": None} if given["revision"] == "main" else {})
        )
        # Weights are too large to hash at every start. `fetch_model` does so when these change.
        watches = [
            (file.name, file.stat().st_size, file.stat().st_mtime_ns)
            for source in filter(None, (origin.source, origin.adapter, origin.tokenizer))
            for file in model_files(Path(source))
        ]
        yield step, jobs.add("fetch_model", alias, f"models.{alias}", {"origin": origin}, watches)
