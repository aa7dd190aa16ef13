"""What `estimate` and `doctor` find out before anything has run, for the cost model to work from."""

import time
from collections import Counter
from functools import cache
from itertools import islice
from pathlib import Path
from random import Random
from statistics import mean

import torch
from huggingface_hub import hf_hub_download

from worldprobe.config import Dataset, Model
from worldprobe.data.problems import read_problems
from worldprobe.data.tasks.catalogue import load_task
from worldprobe.devices import compute_dtype, device
from worldprobe.errors import InputError
from worldprobe.lm.loading.fetch import skeleton
from worldprobe.lm.loading.hub import refusal
from worldprobe.pipeline.assumptions import Assumptions, Problems, Shape
from worldprobe.worlds import Problem
from worldprobe.worlds.catalogue import load_world, reference
from worldprobe.worlds.text import render

SAMPLE = 50
"""How many problems of a dataset are looked at."""
CHARACTERS = 3.3
"""In a token."""
WORDS, TOKENS = 500, 50_000
"""The vocabulary of a model with a `shape`, from a task's words and from a given tokenizer."""
EFFICIENCY = 0.45
"""The share of the rate of large matrix products that the default study's stages reach."""
BF16_GAIN = 2
"""The most that a processor's stages gain from bf16. AMX speeds their matrix products alone."""


def in_units(count: float) -> str:
    """A number of bytes, in MB or GB."""
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:.0f} MB"


@cache
def matrix_rate(precision: str = "auto", where: str | None = None) -> float:
    """The operations in a second of large matrix products, by default on the best device here."""
    on = torch.device(where) if where else device()
    size = 4096 if on.type == "cuda" else 768
    matrix, best = torch.ones(size, size, dtype=compute_dtype(precision), device=on), 0.0
    for _ in range(20):
        began = time.perf_counter()
        (matrix @ matrix)[0, 0].item()
        best = max(best, 2 * size**3 / (time.perf_counter() - began))
    return best


def _model_shape(model: Model) -> Shape:
    """Only the model's config is downloaded."""
    if shape := model.shape:
        vocabulary = WORDS if model.takes_words else TOKENS
        parameters = shape.width * (12 * shape.width * shape.blocks + 2 * vocabulary)
        return Shape(parameters, shape.width, shape.blocks, vocabulary)
    assert model.source
    source = Path(model.source)
    if not source.is_dir():
        try:
            source = Path(
                hf_hub_download(model.source, "config.json", revision=model.revision)
            ).parent
        except Exception as error:
            raise InputError(refusal(model.source, model.revision, error)) from None
    try:
        empty = skeleton(source, model.trust_remote_code)
    except (ValueError, OSError) as error:
        raise InputError(str(error).splitlines()[0]) from None
    text = empty.config.get_text_config()
    return Shape(empty.num_parameters(), text.hidden_size, text.num_hidden_layers, text.vocab_size)


def _some_problems(dataset: Dataset) -> list[Problem]:
    world, rng = load_world(reference(dataset)), Random(0)
    if file := dataset.files.get("probe"):
        return [problem for _, problem, _ in islice(read_problems(Path(file), world), SAMPLE)]
    variant = (dataset.variants or world.variants)[0]
    drawn = (world.sample(rng, variant, dataset.world_options()) for _ in range(SAMPLE))
    return [{**problem, "world": world.name, "variant": variant} for problem in drawn]


class Survey(Assumptions):
    """Reads each model's config, samples each dataset, and times this machine.

    Args:
        cluster: Whether the jobs will run on a cluster's nodes, whose speed is not known from here.
    """

    def __init__(self, cluster: bool) -> None:
        self._cluster = cluster
        self._shapes: dict[str, Shape | InputError] = {}

    def shape(self, alias: str, model: Model) -> Shape:
        """Raises InputError if the model's config cannot be read. The Hub is asked only once."""
        if alias not in self._shapes:
            try:
                self._shapes[alias] = _model_shape(model)
            except InputError as error:
                self._shapes[alias] = error
        if isinstance(found := self._shapes[alias], InputError):
            raise found
        return found

    def problems(self, dataset: Dataset) -> Problems:
        task = load_task(dataset)
        if (world := task.world) is None:  # its episodes are quickly made
            episodes = list(islice(task.episodes(dataset, "test"), SAMPLE))
            characters = mean(len(e.instruction) + sum(map(len, e.texts)) for e in episodes)
            return Problems(tokens=characters / CHARACTERS, entities=0)
        problems = _some_problems(dataset)
        states = [world.start(problem) for problem in problems]
        characters = mean(len(render(world.describe(problem))[0]) for problem in problems)
        answer = sum(dataset.plan_length) * (4 if dataset.wording == "full" else 2)
        counts = Counter[str]()
        for state in states:
            counts.update({kind: len(names) for kind, names in world.entities(state).items()})
        slotted = (p for p in world.predicates if p.slotted)
        return Problems(
            tokens=characters / CHARACTERS + answer,
            entities=counts.total() / len(states),
            entities_by_kind={kind: count / len(states) for kind, count in counts.items()},
            slots_by_predicate={p.name: len(p.read(states[0]) or ()) for p in slotted},
        )

    def has_cards(self) -> bool:
        return self._cluster or device().type == "cuda"

    def rate(self, on_card: bool) -> float:
        if self._cluster:
            return super().rate(on_card)
        if on_card:
            return EFFICIENCY * matrix_rate()
        plain = matrix_rate("fp32", "cpu")
        return EFFICIENCY * (plain if self.has_cards() else min(matrix_rate(), BF16_GAIN * plain))
