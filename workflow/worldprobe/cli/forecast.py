"""How long a job will take and how much memory: from a rehearsal, or else from its arithmetic."""

import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

import torch

from worldprobe.cli.space import model_skeleton, some_problems
from worldprobe.config import Dataset, Experiment
from worldprobe.devices import compute_dtype, device
from worldprobe.formats.cases import Case
from worldprobe.formats.rehearsal import Rehearsal, read_rehearsal
from worldprobe.pipeline import costs, store
from worldprobe.pipeline.graph import Graph
from worldprobe.pipeline.jobs import Job
from worldprobe.worlds.catalogue import load_world, reference
from worldprobe.worlds.text import render

CHARACTERS = 3.3
"""In a token."""
OPERATIONS = {"finetune": 4, "rehearse": 2, "plan": 4, "dump_activations": 2, "intervene": 0.6}
"""For each parameter and each token of an episode. Decoding is slowed by its many small steps."""
EFFICIENCY = 0.45
"""The share of the measured matrix rate that the default study's stages reach."""
BF16_GAIN = 2
"""The most that a processor's stages gain from bf16. AMX speeds their matrix products alone."""
START = {"data": 2.0, "model": 6.0, "report": 6.0}
"""The seconds that a job takes whatever its size."""


class Forecast(NamedTuple):
    seconds: float
    memory_mb: float
    measured: bool


@cache
def matrix_rate(precision: str = "auto") -> float:
    """The operations that this machine does in a second, in large matrix products."""
    size = 4096 if device().type == "cuda" else 768
    matrix, best = torch.ones(size, size, dtype=compute_dtype(precision), device=device()), 0.0
    for _ in range(20):
        began = time.perf_counter()
        (matrix @ matrix)[0, 0].item()
        best = max(best, 2 * size**3 / (time.perf_counter() - began))
    return best


def usable_rate() -> float:
    if device().type == "cuda":
        return matrix_rate()
    return min(matrix_rate(), BF16_GAIN * matrix_rate("fp32"))


def _tokens(dataset: Dataset) -> float:
    """Of an episode, without the instruction and the demonstrations, which are computed once."""
    world, problems = load_world(reference(dataset)), some_problems(dataset)
    text = sum(len(render(world.describe(problem))[0]) for problem in problems) / len(problems)
    return text / CHARACTERS + sum(dataset.plan_length) * (2 if dataset.wording == "short" else 4)


def _cases(arguments: Mapping[str, Any]) -> Iterator[tuple[Case, str]]:
    """A rehearsal's cases, each with all of it that bears on the cost of an episode."""
    free = {"epochs", "examples", "checkpoints", "learning_rate", "warmup", "decay"}
    for case in map(Case.model_validate, arguments["cases"]):
        yield case, case.model_dump_json(exclude={"training": free, "intervened": True})


class Forecaster:
    def __init__(self, graph: Graph, cluster: bool) -> None:
        config = graph.config
        self.config, self.cluster = config, cluster
        self.experiments = {e.title: e for e in config.selected}
        self.skeleton = cache(lambda alias: model_skeleton(config.models[alias]))
        self._tokens = cache(lambda alias: _tokens(config.datasets[alias]))
        rehearsed: dict[str, Rehearsal] = {}
        for folder in sorted(graph.store.glob("rehearse/*"), key=lambda f: f.stat().st_mtime):
            if manifest := store.finished(folder):
                with suppress(ValueError):
                    for _, costly in _cases(manifest.arguments):
                        rehearsed[costly] = read_rehearsal(folder)
        self._rehearsals = {
            (case.subject.record, case.title): rehearsed.get(costly)
            for job in graph.jobs
            if job.rule == "rehearse"
            for case, costly in _cases(job.spec.arguments)
        }

    def of(self, job: Job) -> Forecast:
        start, size = START[job.stage.environment], job.size
        if not job.stage.computes or size.record is None:
            return Forecast(start + size.networks, 500, measured=False)
        e, title = self.experiments[size.arm[0]], "{} ({})".format(*size.arm)
        rehearsal = self._rehearsals.get((size.record, title))
        if rehearsal and (each := getattr(rehearsal.seconds[title], job.rule, None)):
            seconds = start + rehearsal.loading_seconds + each * size.episodes
            return Forecast(seconds, rehearsal.peak_memory_mb, measured=True)
        flops, memory = self._arithmetic(job, e, self.skeleton(e.model))
        rate = costs.GPU_FLOPS / 60 if self.cluster and size.gpus else EFFICIENCY * usable_rate()
        return Forecast(start + flops / rate, memory, measured=False)

    def _arithmetic(self, job: Job, e: Experiment, skeleton: Any) -> tuple[float, float]:
        """The job's operations, and its memory in MB."""
        shape, size = skeleton.config.get_text_config(), job.size
        if size.width:
            weights = 3 * shape.hidden_size * size.width
            states = 1 if e.activations.states == "one" else 3
            return 300 * states * weights * size.networks * size.episodes, 800 + weights * 60 / 1e6
        tokens = self._tokens(e.dataset)
        flops = OPERATIONS[job.rule] * skeleton.num_parameters(exclude_embeddings=True) * tokens
        quantization = self.config.models[e.model].quantization
        each = {"8bit": 1, "4bit": 0.6}.get(quantization, compute_dtype().itemsize)
        memory = skeleton.num_parameters() * (20 if size.trains_all else each)
        if job.rule == "finetune":
            training = e.scratch if size.trains_all else e.finetune
            blocks = 2 if training.gradient_checkpointing else shape.num_hidden_layers
            rows = tokens * training.batch_size / training.accumulation
            memory += 80 * rows * shape.hidden_size * blocks
        return flops * size.episodes, 1000 + memory / 1e6
