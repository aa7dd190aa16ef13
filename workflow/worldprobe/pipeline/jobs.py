"""Jobs: a stage, its arguments, and the folder that those decide."""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from worldprobe.io.digests import digest
from worldprobe.pipeline.stages import STAGES, code_digest
from worldprobe.pipeline.store import MARKER


@dataclass(frozen=True)
class Size:
    """What a job's requests to a cluster are estimated from."""

    record: Path | None = None
    gpus: int = 0
    episodes: int = 0
    """Times the epochs, for training."""
    width: int = 0
    """Of the widest probe."""
    networks: int = 0
    trains_all: bool = False


@dataclass(frozen=True, eq=False)
class Job:
    rule: str
    about: str
    """What its errors are led by. It is not in the spec, so that a new name reruns nothing."""
    key: str
    stamp: str
    folder: Path
    arguments: dict[str, Any]
    upstream: tuple["Job", ...]
    size: Size

    @property
    def marker(self) -> Path:
        return self.folder / MARKER.format(stamp=self.stamp)

    @property
    def spec(self) -> str:
        """All that the job is told: one key-sorted JSON string."""
        spec = {
            "rule": self.rule,
            "key": self.key,
            "marker": str(self.marker),
            "arguments": self.arguments,
            "upstream": [str(job.folder) for job in self.upstream],
        }
        return json.dumps(spec, sort_keys=True)


def _plain(value: Any, job_as: Callable[[Job], str]) -> Any:
    """JSON for a stage's arguments. Defaults are left out, so that a new key changes no hash."""
    if isinstance(value, Job):
        return job_as(value)
    if isinstance(value, BaseModel):
        return value.model_dump(mode="json", exclude_defaults=True)
    if isinstance(value, dict):
        return {key: _plain(item, job_as) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item, job_as) for item in value]
    return str(value) if isinstance(value, Path) else value


@dataclass
class Jobs:
    """Equal work is one job, whichever experiments ask for it and whatever their aliases."""

    store: Path
    by_key: dict[str, Job] = field(default_factory=dict)

    def add(
        self,
        rule: str,
        alias: str,
        about: str,
        arguments: dict[str, Any],
        watches: Iterable[object] = (),
        size: Size = Size(),
        folder: Path | None = None,
    ) -> Job:
        """`watches` stands for files outside the store: the job runs again when it changes."""
        key = digest([rule, STAGES[rule].revision, _plain(arguments, lambda job: job.key)])
        if key not in self.by_key:
            upstream: dict[str, Job] = {}
            resolved = _plain(arguments, lambda job: str(upstream.setdefault(job.key, job).folder))
            inputs = tuple(job for _, job in sorted(upstream.items()))
            stamp = digest([key, code_digest(rule), list(watches), [job.stamp for job in inputs]])
            earlier = sorted((self.store / rule).glob(f"*-{key}"))
            folder = folder or next(iter(earlier), self.store / rule / f"{alias}-{key}")
            self.by_key[key] = Job(rule, about, key, stamp, folder, resolved, inputs, size)
        return self.by_key[key]
