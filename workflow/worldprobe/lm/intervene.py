"""The stage `intervene`: causal tests on counterfactual pairs. It resumes batch by batch."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from itertools import product
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from worldprobe.config import Dataset, Interventions, Split
from worldprobe.data.pairs import Drawn, Pair, Pairing, Side
from worldprobe.devices import SMALLER_MODEL, Pieces
from worldprobe.errors import InputError
from worldprobe.formats.episodes import Episode, read_episodes
from worldprobe.formats.models import read_record, resolve_layers
from worldprobe.formats.subject import Subject
from worldprobe.formats.trials import Behaviour, Dropped, Readout, Results, Trial, write_results
from worldprobe.io.digests import digest
from worldprobe.io.files import atomically
from worldprobe.io.progress import pausable, progress
from worldprobe.lm.codes import MIN_PAIRS, Code
from worldprobe.lm.loading import LanguageModel, load_model
from worldprobe.lm.prompts import Prompter, load_prompter
from worldprobe.lm.trials import Batch, Case, Cell, alignment, choose_sources
from worldprobe.worlds.catalogue import load_world, reference

T = TypeVar("T")
BATCH = 8
"""Pairs that are run together. Shards take whole batches, so they round as one job does."""
MAX_SAMPLE = 600
"""The most pairs of the probe split that a fact's codes are fitted on."""


@dataclass(frozen=True)
class Sample:
    """Texts of the probe split, and the fact's code in them at each cell, if they are enough."""

    texts: list[Side]
    codes: dict[Cell, Code]


class Laboratory:
    """One model's tests, on the pairs of one dataset."""

    def __init__(
        self,
        load: Callable[[], LanguageModel],
        prompter: Prompter,
        pairing: Pairing,
        settings: Interventions,
        layers: list[int],
    ) -> None:
        self._load, self.prompter, self.pairing = load, prompter, pairing
        self.settings, self.layers = settings, layers
        self.cells: list[Cell] = list(product(settings.sites, layers))
        self._pieces = Pieces(BATCH, SMALLER_MODEL)

    @cached_property
    def model(self) -> LanguageModel:
        return self._load()

    def _in_pieces(self, cases: Sequence[Case], work: Callable[[Batch], T]) -> list[T]:
        @torch.inference_mode()
        def attempt(size: int) -> list[T]:
            parts = (cases[start : start + size] for start in range(0, len(cases), size))
            return [work(Batch(self.model, part, self.layers)) for part in parts]

        return self._pieces.run(attempt)

    def vectors(self, pairs: Sequence[Pair]) -> Tensor:
        """(cells, texts, hidden), with each pair's two texts in a row."""

        def read(batch: Batch) -> Tensor:
            cases = range(len(batch.cases))
            return torch.stack(
                [torch.cat([batch.vectors(i, cell) for i in cases]) for cell in self.cells]
            )

        cases = [Case(self.prompter, Pair(p.base, p.edited, p.shared, p.opening)) for p in pairs]
        vectors = torch.cat(self._in_pieces(cases, read), 1)
        if not vectors.isfinite().all():
            raise InputError("the model's states are not finite; give it `precision: fp32`")
        return vectors

    def sample(self, episodes: Sequence[Episode], fact: str, folder: Path) -> Sample:
        """Fits the fact's codes. The vectors wait in `folder`, for a job that resumes."""
        count = min(2 * self.settings.pairs, MAX_SAMPLE)
        drawn = self.pairing.batches(episodes, fact, count, BATCH)
        batches = list(filter(None, map(_pairs, drawn)))
        if sum(map(len, batches)) < MIN_PAIRS:
            return Sample([], {})
        files = {folder / f"resume.{digest([fact, i])}.npy": b for i, b in enumerate(batches)}
        for file in pausable(progress([f for f in files if not f.exists()], f"{fact}: sampling")):
            with atomically(file) as scratch, scratch.open("wb") as stream:
                np.save(stream, self.vectors(files[file]).numpy())
        vectors = torch.from_numpy(np.concatenate([np.load(file) for file in files], 1))
        texts = [side for pairs in batches for pair in pairs for side in (pair.base, pair.edited)]
        codes = (Code(own, [text.value for text in texts]) for own in vectors)
        return Sample(texts, dict(zip(self.cells, codes, strict=True)))

    def _trials(self, batch: Batch, sample: Sample, split: Split) -> Iterator[Trial]:
        """Only pairs on which the model is right for both texts can show anything."""
        tested = [i for i in range(len(batch.cases)) if all(batch.right(i))]
        for cell in self.cells:
            planned = batch.plan(tested, self.settings.methods, cell, sample.codes.get(cell))
            if split == "validation":  # it only ranks the cells
                planned = [plan for plan in planned if plan.control in ("", "random")]
            for plan, scores in batch.run(planned, rows=3 * self._pieces.size):
                case = batch.cases[plan.case]
                yield Trial(
                    case.pair.base.episode.episode,
                    plan.method,
                    *cell,
                    plan.control,
                    case.outcome(scores),
                )

    def _readouts(self, batch: Batch, sample: Sample) -> Iterator[Readout]:
        erasures = (False, True) if "erase" in self.settings.methods else (False,)
        for (i, case), (cell, code) in product(enumerate(batch.cases), sample.codes.items()):
            vectors, values = batch.vectors(i, cell), (case.pair.base.value, case.pair.edited.value)
            for erased in erasures:
                right = code.read(vectors, values, erased)
                yield Readout(case.pair.base.episode.episode, *cell, erased, right)

    def test(self, fact: str, split: Split, drawn: list[Drawn], sample: Sample) -> Results:
        def work(batch: Batch) -> tuple[list[Behaviour], list[Trial], list[Readout]]:
            edited = (case.pair.edited.episode for case in batch.cases)
            behaviours = [
                Behaviour(e.episode, e.optimal_length, *batch.right(i))
                for i, e in enumerate(edited)
            ]
            return (
                behaviours,
                [*self._trials(batch, sample, split)],
                [*self._readouts(batch, sample)],
            )

        pool = sample.texts if "swap" in self.settings.methods else []
        cases = [Case(self.prompter, pair, choose_sources(pair, pool)) for pair in _pairs(drawn)]
        parts = self._in_pieces(cases, work)
        return Results(
            fact=fact,
            split=split,
            dropped=[Dropped(d.episode, reason) for d in drawn for reason in d.dropped],
            behaviours=[row for rows, _, _ in parts for row in rows],
            trials=[row for _, rows, _ in parts for row in rows],
            readouts=[row for _, _, rows in parts for row in rows],
        )


def _pairs(drawn: list[Drawn]) -> list[Pair]:
    return [d.pair for d in drawn if d.pair]


def intervene(
    out: Path,
    subject: Subject,
    dataset: Dataset,
    episodes: dict[Split, Path],
    settings: Interventions,
    shard: tuple[int, int],
) -> None:
    """Codes are fitted on the probe split. Validation, with half as many pairs, chooses layers."""
    read = {split: read_episodes(folder) for split, folder in episodes.items()}
    prompter = load_prompter(subject, read["test"][0].instruction)
    aligned = partial(alignment, prompter, settings.sites)
    pairing = Pairing(load_world(reference(dataset)), dataset, aligned)
    layers = resolve_layers(settings.layers, read_record(subject.record).blocks)
    laboratory = Laboratory(partial(load_model, subject), prompter, pairing, settings, layers)
    counts: dict[Split, int] = {"validation": (settings.pairs + 1) // 2, "test": settings.pairs}
    files: list[Path] = []

    def left(fact: str) -> Iterator[tuple[Path, Split, list[Drawn]]]:
        batches = (
            (split, drawn)
            for split, count in counts.items()
            for drawn in pairing.batches(read[split], fact, count, BATCH)
        )
        for number, (split, drawn) in enumerate(batches):
            if number % shard[1] == shard[0]:
                files.append(out / f"resume.{digest([fact, number])}.json")
                if not files[-1].exists():
                    yield files[-1], split, drawn

    for fact in settings.facts:
        sample = cache(partial(laboratory.sample, read["probe"], fact, out))
        for file, split, drawn in pausable(progress(left(fact), f"{fact}: batches of pairs")):
            results = laboratory.test(fact, split, drawn, sample())
            with atomically(file) as scratch:
                scratch.write_text(results.model_dump_json(), encoding="utf-8")
    write_results(out, (Results.model_validate_json(file.read_bytes()) for file in files))
