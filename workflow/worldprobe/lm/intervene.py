"""The stage `intervene`: causal tests on counterfactual pairs. It resumes batch by batch."""

from collections.abc import Callable, Iterator, Mapping
from functools import cache, partial
from itertools import islice
from pathlib import Path

import numpy as np
import torch

from worldprobe.config import Dataset, Interventions, Split
from worldprobe.data.pairs import Drawn, Pair
from worldprobe.formats.episodes import Episode, read_episodes
from worldprobe.formats.models import read_record, resolve_layers
from worldprobe.formats.subject import Subject
from worldprobe.formats.trials import Results, write_results
from worldprobe.io.digests import digest
from worldprobe.io.files import atomically
from worldprobe.io.progress import pausable, progress
from worldprobe.lm.laboratory import BATCH, Laboratory, Sample
from worldprobe.lm.loading import load_model
from worldprobe.lm.prompts import load_prompter
from worldprobe.worlds.catalogue import load_world, reference

Step = tuple[Path, Callable[[Path], object]]
"""A file that is kept until the job has finished, and what writes it to a given path."""


def _steps(
    out: Path,
    laboratory: Laboratory,
    episodes: Mapping[Split, list[Episode]],
    fact: str,
    pairs: int,
    shard: tuple[int, int],
) -> Iterator[Step]:
    """Codes are fitted on the probe split. Validation, with half as many pairs, chooses layers."""

    def read(batch: list[Pair], path: Path) -> None:
        with path.open("wb") as stream:
            np.save(stream, laboratory.vectors(batch).numpy())

    @cache
    def sample() -> Sample:
        return laboratory.fit(batches, [torch.from_numpy(np.load(file)) for file in files])

    def test(split: Split, drawn: list[Drawn], path: Path) -> None:
        results = laboratory.test(fact, split, drawn, sample())
        path.write_text(results.model_dump_json(), encoding="utf-8")

    batches = laboratory.to_fit(episodes["probe"], fact)
    files = [out / f"resume.{digest([fact, i])}.npy" for i in range(len(batches))]
    yield from zip(files, (partial(read, batch) for batch in batches), strict=True)
    counts: dict[Split, int] = {"validation": (pairs + 1) // 2, "test": pairs}
    tests = (
        partial(test, split, drawn)
        for split, count in counts.items()
        for drawn in laboratory.pairing.batches(
            episodes[split], fact, count, BATCH, split == "test"
        )
    )
    for number, write in islice(enumerate(tests), shard[0], None, shard[1]):
        yield out / f"resume.{digest([fact, number])}.json", write


def intervene(
    out: Path,
    subject: Subject,
    dataset: Dataset,
    episodes: dict[Split, Path],
    settings: Interventions,
    shard: tuple[int, int],
) -> None:
    read = {split: read_episodes(folder) for split, folder in episodes.items()}
    blocks = read_record(subject.record).blocks
    laboratory = Laboratory(
        partial(load_model, subject),
        load_prompter(subject, read["test"][0].instruction),
        load_world(reference(dataset)),
        dataset,
        settings,
        resolve_layers(settings.layers, blocks, "interventions.layers"),
    )
    files: list[Path] = []

    def left() -> Iterator[Step]:
        for fact in settings.facts:
            for file, write in _steps(out, laboratory, read, fact, settings.pairs, shard):
                files.append(file)
                if not file.exists():
                    yield file, write

    for file, write in pausable(progress(left(), f"batches of {BATCH} pairs")):
        with atomically(file) as scratch:
            write(scratch)
    batches = (file.read_bytes() for file in files if file.suffix == ".json")
    write_results(out, map(Results.model_validate_json, batches))
