"""The cost model: how long a job takes, and how much memory and disk it needs.

A cluster's requests, `worldprobe estimate`, `worldprobe doctor` and the benchmark `paper-hours` all
ask it. Once a model has been rehearsed, its jobs are costed at the rates that were measured. Until
then, and for the stages without a model, the cost is guessed from the job's arithmetic.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from worldprobe.config import SPLITS, Experiment, Probe
from worldprobe.data.tasks.catalogue import load_task
from worldprobe.errors import InputError
from worldprobe.formats.examples import PROGRESS
from worldprobe.formats.models import read_record, resolve_layers
from worldprobe.formats.rehearsal import Rehearsal
from worldprobe.pipeline.assumptions import Assumptions, Shape, count_episodes
from worldprobe.pipeline.measurements import Measurements
from worldprobe.worlds import Predicate

if TYPE_CHECKING:
    from worldprobe.pipeline.graph import Graph
    from worldprobe.pipeline.jobs import Job

MB = 1e6
START_SECONDS = {"data": 2.0, "model": 6.0, "report": 6.0}
"""What a job takes whatever its size, by its environment."""
START_MB = {"data": 250, "model": 1000, "report": 500}
CUDA_MB = 4000
"""The host memory that CUDA's libraries take."""
EPISODE_MB = 0.03
"""The memory of one episode that has been read and tokenised."""
PER_EPISODE = {"synthesize": (0.002, 300), "label": (0.001, 150), "judge": (0.005, 300)}
"""The seconds and the stored bytes for one episode, in the stages that need no model."""
OPERATIONS = {"finetune": 4, "rehearse": 2, "plan": 4, "dump_activations": 2, "intervene": 3}
"""For each parameter and each token of an episode. Decoding is slowed by its many small steps."""
_READERS = ("judge_probes", "judge_traces")
READ_BYTES = 200 * MB
"""What a shared file system delivers in a second."""
WIDE_PROBE = 5_000_000
"""From this many weights a probe is trained on a card. Smaller ones would leave it idle."""
GUESSED_TRACE_TOKENS = 1000
"""The length of a trace, where the config sets no limit."""
TRACE_TOKEN_MB = 0.0006
"""What the control `text` holds for each token of a trace, if hardly any phrase recurs."""
REHEARSED_CANDIDATES = 5
"""The most candidates that a state has when a probe is rehearsed."""


@dataclass(frozen=True)
class Size:
    """How much work a job is. The rest of its cost follows from its experiment's settings."""

    record: Path | None = None
    """The folder that describes the job's model."""
    gpus: int = 0
    """The cards that the model is given."""
    episodes: int = 0
    """How many episodes the job handles. One that goes through the model twice counts twice."""
    arm: tuple[str, str] = ("", "")
    """The first experiment and adaptation that need the job."""
    has_traces: bool = False
    """Whether its episodes hold the model's own reasoning."""


@dataclass(frozen=True)
class Cost:
    """What a job is expected to take, without a margin."""

    seconds: float
    memory_mb: float
    """Of the host. It leaves out weights that are only mapped from their files to reach a card."""
    disk_mb: float = 0
    gpus: int = 0
    card_mb: float = 0
    """The most that one card holds."""
    measured: bool = False
    """Whether the time comes from a rehearsal."""


class _Work(NamedTuple):
    """A job that computes with a model, or with its activations."""

    rule: str
    size: Size
    e: Experiment
    shape: Shape
    rehearsal: Rehearsal | None

    @property
    def rehearsed_on_cpu(self) -> bool:
        return self.rehearsal is not None and self.rehearsal.device == "cpu"

    @property
    def layers(self) -> int:
        with suppress(InputError):  # `check` refuses a layer that the model lacks
            return len(resolve_layers(self.e.activations.layers, self.shape.blocks))
        return len(self.e.activations.layers)

    def measured(self, rule: str) -> float | None:
        """The rehearsal's seconds for one episode in a stage, or for one state in a probe."""
        title = "{} ({})".format(*self.size.arm)
        return getattr(self.rehearsal.seconds[title], rule, None) if self.rehearsal else None


def probe_weights(hidden_size: int, settings: Probe) -> list[int]:
    """The weights of one network of h and e, for each width and depth that is tried."""
    shapes = {(w if d > 1 else 1, d) for w, d in product(settings.width, settings.depth)}
    return [width * (3 * hidden_size + width * max(depth - 2, 0)) for width, depth in shapes]


class CostModel:
    """The costs of a study's jobs. A rehearsal counts from the moment that it has finished.

    Args:
        graph: The study's jobs.
        assumptions: What stands in for a model that is not fetched, and for the measurements.
        rehearsal_of: Gives a job's measurements. By default they are looked up in the store.
    """

    def __init__(
        self,
        graph: Graph,
        assumptions: Assumptions | None = None,
        rehearsal_of: Callable[[Job], Rehearsal | None] | None = None,
    ) -> None:
        self._graph, self._config = graph, graph.config
        self._assume = assumptions or Assumptions()
        self._rehearsal_of = rehearsal_of or Measurements(graph).of
        self._experiments = {e.title: e for e in self._config.selected}
        self._problems = cache(lambda alias: self._assume.problems(self._config.datasets[alias]))
        self._by_model: dict[Path | None, list[Job]] = defaultdict(list)
        for job in graph.jobs:
            self._by_model[job.size.record].append(job)

    def of(self, job: Job) -> Cost:
        if job.stage.environment == "report":
            cost = self._results()
        elif job.size.record is None:
            seconds, stored = (x * job.size.episodes for x in PER_EPISODE.get(job.rule, (0, 0)))
            cost = Cost(seconds, EPISODE_MB * job.size.episodes, stored / MB)
        else:
            cost = self._with_model(job)
        return replace(
            cost,
            seconds=cost.seconds + START_SECONDS[job.stage.environment],
            memory_mb=cost.memory_mb + START_MB[job.stage.environment],
        )

    def _results(self) -> Cost:
        """The tables resample the test episodes of every arm."""
        datasets = (self._config.datasets[arm.dataset] for arm in self._graph.arms)
        episodes = sum(count_episodes(dataset, "test") for dataset in datasets)
        return Cost(0.005 * episodes, 0.1 * episodes)

    def _with_model(self, job: Job) -> Cost:
        assert job.size.record
        e = self._experiments[job.size.arm[0]]
        try:
            record = read_record(job.size.record)
            shape = Shape(record.parameters, record.hidden_size, record.blocks, record.vocabulary)
        except (FileNotFoundError, ValueError):  # it is yet to be fetched, or being fetched again
            shape = self._assume.shape(e.model, self._config.models[e.model])
        work = _Work(job.rule, job.size, e, shape, self._rehearsal_of(job))
        if not (work.rehearsed_on_cpu or self._config.models[e.model].gpus):
            work = work._replace(rehearsal=None)  # the model had a card then, and has none now
        if job.rule == "rehearse":
            return self._rehearsal(work)
        if job.rule == "train_probes":
            return self._probes(work)
        return self._passes(work) if job.rule in OPERATIONS else self._readers(work)

    def _on_card(self, work: _Work, gpus: int) -> bool:
        if work.rehearsal:
            return bool(gpus) and not work.rehearsed_on_cpu
        return bool(gpus) and self._assume.has_cards()

    def _passes(self, work: _Work) -> Cost:
        """A job that loads the model, and runs episodes through it."""
        rule, size, e, shape, rehearsal = work
        on_card = self._on_card(work, size.gpus)
        each, dump = work.measured(rule), work.measured("dump_activations")
        if each is None and dump is not None and rule == "intervene":
            each = dump * OPERATIONS[rule] / OPERATIONS["dump_activations"]
        measured = each is not None
        if each is None:
            operations = OPERATIONS[rule] * shape.in_blocks * self._problems(e.dataset).tokens
            each = operations / self._assume.rate(on_card)
        if size.has_traces and not (measured and rule == "plan"):
            trace = e.plan.max_trace_tokens or GUESSED_TRACE_TOKENS
            each *= 1 + trace / self._problems(e.dataset).tokens
        # A rehearsal may have found the files in the node's cache, which the job need not.
        loading = max(
            2 * shape.parameters / READ_BYTES, rehearsal.loading_seconds if rehearsal else 0
        )
        host, card = self._model_mb(work, on_card)
        datasets = [self._config.datasets[alias] for alias in {e.dataset, e.train_on or e.dataset}]
        host += EPISODE_MB * sum(count_episodes(d, split) for d in datasets for split in SPLITS)
        seconds = loading + each * size.episodes
        return Cost(seconds, host, self._stored_mb(work), size.gpus, card, measured)

    def _model_mb(self, work: _Work, on_card: bool) -> tuple[float, float]:
        """The memory of the host and of one card, as measured if it has been."""
        rule, size, e, shape, rehearsal = work
        adaptation = size.arm[1]
        training = {"sft": e.finetune, "scratch": e.scratch}.get(adaptation)
        quantization = self._config.models[e.model].quantization
        each = {"8bit": 1, "4bit": 0.6}.get(quantization, 2 if on_card else 4)
        computing = shape.parameters * each
        # On their way to a card, weights pass through the host a few tensors at a time. Random
        # ones are all drawn there.
        is_random = adaptation in ("scratch", "untrained")
        passing = 4.0 * (shape.parameters if is_random else 2 * shape.embeddings)
        if training and rule == "finetune":
            trained = self._trained_weights(work)
            blocks = 2 if training.gradient_checkpointing else shape.blocks
            rows = self._problems(e.dataset).tokens * training.batch_size / training.accumulation
            computing += 16 * trained + 80 * rows * shape.hidden_size * blocks
            passing += 12 * trained  # the weights and the optimiser's state, as they are saved
        if not on_card:
            return (rehearsal.peak_memory_mb if rehearsal else computing / MB), 0
        host = (rehearsal and rehearsal.host_memory_mb) or CUDA_MB + passing / MB
        return host, rehearsal.peak_memory_mb if rehearsal else computing / MB / size.gpus

    @staticmethod
    def _trained_weights(work: _Work) -> float:
        """The inputs and outputs of a block's linear layers add up to about 19 hidden sizes."""
        if work.size.arm[1] == "scratch":
            return work.shape.parameters
        return 19 * work.shape.hidden_size * work.shape.blocks * work.e.finetune.rank

    def _stored_mb(self, work: _Work) -> float:
        rule, size, e, shape, _ = work
        if rule == "finetune":
            training = e.scratch if size.arm[1] == "scratch" else e.finetune
            return 4 * self._trained_weights(work) * (1 + len(training.checkpoints)) / MB
        if rule != "dump_activations":
            return 0
        settings, entities = e.activations, self._problems(e.dataset).entities
        states = self._states(e) * (len({"state", *settings.sites}) + settings.after_verb)
        vectors = (entities + states) * work.layers
        if settings.sweep:  # the states at every layer, and the entities at a few
            vectors += self._states(e) * shape.blocks + 3 * entities
        return 4 * size.episodes * vectors * shape.hidden_size / MB

    def _rehearsal(self, work: _Work) -> Cost:
        """It loads the model for each arm, and must hold the largest of the model's jobs."""
        jobs = [job for job in self._by_model[work.size.record] if job.rule != "rehearse"]
        # Jobs of one rule and arm differ only in their shard or seed.
        kinds = {(job.rule, job.size.arm): job for job in jobs if job.rule not in _READERS}
        costs = [self._with_model(job) for job in kinds.values()]
        own = self._passes(work)
        loads = 2 * len({arm for _, arm in kinds}) * 2 * work.shape.parameters / READ_BYTES
        return replace(
            own,
            seconds=own.seconds + loads,
            memory_mb=max(cost.memory_mb for cost in (own, *costs)),
            card_mb=max(cost.card_mb for cost in (own, *costs)),
        )

    def _states(self, e: Experiment) -> float:
        """How many states of one episode are probed."""
        lengths = self._config.datasets[e.dataset].plan_length
        return 1 if e.activations.states == "one" else sum(lengths) / 2

    def _predicates(self, e: Experiment) -> list[Predicate]:
        declared = load_task(self._config.datasets[e.dataset]).predicates
        wanted = e.probe.predicates or [p.name for p in declared if not p.optional]
        return [p for p in declared if p.name in wanted]

    def _probes(self, work: _Work) -> Cost:
        """The paper's probes, counted in multiples of the largest, which is the one rehearsed."""
        _, size, e, shape, _ = work
        settings, problems = e.probe, self._problems(e.dataset)
        weights = probe_weights(shape.hidden_size, settings)
        largest = max(weights)
        gpus = min(size.gpus, 1) if largest >= WIDE_PROBE else 0
        on_card = self._on_card(work, gpus)
        rehearsed = min(settings.candidates or REHEARSED_CANDIDATES, REHEARSED_CANDIDATES)
        each = work.measured("train_probes") if on_card or work.rehearsed_on_cpu else None
        measured = each is not None
        if each is None:
            # Each candidate takes about four operations a weight, and Adam about 200 in a step.
            operations = largest * (4 * rehearsed + 200 / settings.batch_size)
            each = operations / self._assume.rate(on_card)
        trained = stored = 0.0
        for predicate in self._predicates(e):
            slots = problems.slots(predicate) if settings.network_per_slot else 1
            with_h = 1 + settings.control_task
            if predicate.candidates:  # with both embeddings, each also without h
                options = min(problems.candidates(predicate), settings.candidates or 10**9)
                trained += slots * 2 * (with_h + 1 / 3) * max(options / rehearsed, 0.5)
                stored += slots * 2
            else:  # a third of the weights, and no candidates
                trained += slots * with_h / 5
                stored += slots / 3
        repeats = work.layers * len(settings.seeds) * sum(weights) / largest
        states = size.episodes * self._states(e)
        seconds = each * trained * repeats * states * settings.epochs * len(e.activations.sites)
        training = (
            30 * largest / MB
        )  # the weights, their gradients, Adam's state and the best epoch
        inputs = 2 * (states + size.episodes * problems.entities) * shape.hidden_size / MB
        host = CUDA_MB + 12 * largest / MB if on_card else training + 300
        return Cost(
            seconds,
            host + EPISODE_MB * states,
            4 * stored * repeats * largest / MB if settings.keep_weights else 0,
            gpus,
            training + inputs if on_card else 0,
            measured,
        )

    def _readers(self, work: _Work) -> Cost:
        """The linear readers and their controls, which decompose the activations on a processor."""
        _, size, e, shape, _ = work
        width, states = shape.hidden_size, size.episodes * self._states(e)
        rows = states + size.episodes * self._problems(e.dataset).entities
        layers = shape.blocks + 1 if e.activations.sweep else work.layers
        decompositions = layers + 4 * len(self._predicates(e))
        if work.rule == "judge_traces":
            decompositions *= len(PROGRESS)
        operations = decompositions * (4 * rows + 20 * min(width, rows)) * width**2
        memory = (12 * rows * width + 40 * width**2) / MB + EPISODE_MB * states
        if size.has_traces:
            memory += (
                TRACE_TOKEN_MB * size.episodes * (e.plan.max_trace_tokens or GUESSED_TRACE_TOKENS)
            )
        return Cost(operations / self._assume.rate(on_card=False), memory)
