"""The stage `rehearse`, which runs each of a model's costly jobs briefly on the node it will get.

Each job's work is done on one batch of the longest episodes, with the study's own settings. That
shows that it fits, and that it gives the plain forward pass's results. Its time is then scaled to
an episode of the mean length. Later jobs read from the record which fast paths the model supports,
and how many episodes fit into a batch.
"""

import sys
from collections.abc import Sequence
from itertools import groupby, islice
from math import ceil
from pathlib import Path
from random import Random
from shutil import rmtree
from statistics import mean

import torch

from worldprobe import devices
from worldprobe.config import Activations, Finetune, Plan, Probe
from worldprobe.errors import InputError, under
from worldprobe.formats.cases import Case
from worldprobe.formats.episodes import read_episodes, stored_count, stream_episodes
from worldprobe.formats.models import read_record, resolve_layers
from worldprobe.formats.rehearsal import Finding, Rehearsal, Seconds, write_rehearsal
from worldprobe.formats.subject import Subject, weights_folder
from worldprobe.lm.gates.check import longest
from worldprobe.lm.interventions.rehearsal import rehearse_interventions
from worldprobe.lm.loading import load_model
from worldprobe.lm.prompts import Encoded, load_prompter, prompter_for
from worldprobe.lm.running.answering import token_limits
from worldprobe.lm.running.batches import batching
from worldprobe.lm.running.cache import shared_length
from worldprobe.lm.running.generation import TRIAL_STEPS, Decoder, require_plain_decoding
from worldprobe.lm.running.reference import LanguageModel, Reference, comparable, require_finite
from worldprobe.lm.running.states import Reading, read_states
from worldprobe.lm.running.support import findings, refusing
from worldprobe.lm.training.finetune import start_training
from worldprobe.lm.training.trainer import Trainer
from worldprobe.probes.rehearsal import rehearse_probe

SAMPLE = 128
"""How many of the longest episodes are tokenised, and how many others to give the mean length."""
LARGEST_BATCH = 128
"""On a card, a batch size that is not set starts from this, and halves until it fits."""
MOST_STEPS = 8
"""The steps on one batch within which its loss must fall."""
LEARNED = 0.05
"""A loss under this has nowhere to fall."""
_UNSTABLE = "give the model `precision: fp32` and `quantization: none`, or choose another model"
_NO_INTERVENTIONS = "leave `das` out of `interventions.methods`, or set `interventions.facts: []`"


def _length(encoded: Encoded) -> int:
    return len(encoded.prompt) + len(encoded.answer)


class _Sample:
    """A split's longest episodes and its mean lengths in tokens, as the case's model sees them."""

    def __init__(
        self, case: Case, folders: list[Path], batch_size: int, most: int | None = None
    ) -> None:
        """Only the first `most` episodes of the folders count."""
        count = min(stored_count(*folders), most or sys.maxsize)
        places = set(Random(0).sample(range(count), min(SAMPLE, count)))
        typical = [e for i, e in enumerate(stream_episodes(*folders)) if i in places]
        self.marks = mean(len(episode.positions) for episode in typical)
        self.prompter = prompter_for(case.subject, typical[0])
        episodes = islice(stream_episodes(*folders), count)
        hardest = self.prompter.encode(longest(episodes, max(SAMPLE, batch_size)))
        self.batch = sorted(hardest, key=_length, reverse=True)[:batch_size]
        drawn = self.prompter.encode(typical)
        self.prompts = [encoded.prompt for encoded in hardest + drawn]
        self.prompt_tokens = mean(len(encoded.prompt) for encoded in drawn)
        self.answer_tokens = mean(len(encoded.answer) for encoded in drawn)


def _learn(trainer: Trainer, batch: Sequence[Encoded], peak: float) -> float:
    """Takes steps until the loss has fallen, and returns the seconds of the last.

    The rate doubles from step to step, so that one of them is neither too small nor too large.
    """
    for step in range(MOST_STEPS):
        torch.manual_seed(0)  # the same dropout in every step, so that the losses compare
        began = devices.clock()
        trainer.step(batch, max(peak, 1e-4) * 2 ** min(step - 4, 0))
        if step and trainer.losses[-1] < max(trainer.losses[0], LEARNED):
            return devices.clock() - began
    raise InputError(
        f"the loss of one batch goes from {trainer.losses[0]:.3g} to {trainer.losses[-1]:.3g} in "
        f"{MOST_STEPS} steps on it; lower `learning_rate`, or give the model `precision: fp32`"
    )


def _decode(case: Case, model: LanguageModel, sample: _Sample, pieces: devices.Pieces) -> float:
    """Holds the decoding of one batch to the reference, and returns the seconds for an episode."""
    assert case.plan
    splits = [read_episodes(folder) for folder in case.decoded or case.probed]
    prompter = load_prompter(case.subject, splits[0][0].instruction, case.plan.thinking)
    limit = max(token_limits(case.plan, prompter, episodes).total for episodes in splits)
    # The sample's prompts may lack the words that open a trace, and the trial must reach as far.
    asked, shown = (len(p.encode(splits[0][:1])[0].prompt) for p in (prompter, sample.prompter))
    decoder = Decoder(model, sample.prompts, limit + asked - shown, pieces)
    batch = [encoded.prompt for encoded in sample.batch]
    require_plain_decoding(model, decoder, batch, limit)
    batch, spent = batch[: pieces.size], {"prompts": 0.0, "answers": 0.0}
    times = [devices.clock()]

    def finished(answer: list[int]) -> bool:
        times.append(devices.clock())
        spent["prompts" if len(answer) == 1 else "answers"] += times[-1] - times[-2]
        return len(answer) == TRIAL_STEPS

    decoder(batch, finished, limit)
    shared = shared_length(model, sample.prompts)
    share = (sample.prompt_tokens - shared) / sum(len(prompt) - shared for prompt in batch)
    # A trained model writes about as much as the gold answers hold. Another may run to the limit.
    is_taught = case.training and bool(prompter.thinking) == bool(sample.prompter.thinking)
    written = min(sample.answer_tokens, limit) if is_taught else limit
    per_step = spent["answers"] / (TRIAL_STEPS - 1) / len(batch)
    return spent["prompts"] * share + per_step * (written - 1)


def _dump(case: Case, model: LanguageModel, sample: _Sample, pieces: devices.Pieces) -> float:
    """Holds the dump of one batch to the reference, and returns the seconds for an episode."""
    settings = case.activations
    wanted = "all" if settings.sweep else settings.layers
    layers = resolve_layers(wanted, read_record(case.subject.record).blocks)
    batch = sample.batch[: 1 if settings.per_state else None]
    readings = [Reading(e.prompt + e.answer, [[_length(e) - 1]]) for e in batch]
    # The last of the batch is compared, at every token of its answer. It has the most padding.
    answer = [[token] for token in range(len(batch[-1].prompt) - 1, _length(batch[-1]))]
    readings[-1] = readings[-1]._replace(groups=answer)
    with comparable(model):
        dumped = pieces.run(lambda size: dict(read_states(model, readings, layers, size)))
    reference = Reference(model, readings[-1].ids, len(answer))
    for layer in layers:
        reference.require_states(layer, answer, dumped[len(readings) - 1][layer])

    def timed(size: int) -> float:
        began = devices.clock()
        for _, states in read_states(model, readings[:size], layers, size):
            for layer, rows in states.items():
                require_finite(rows, f"layer {layer}")
        return devices.clock() - began

    seconds = pieces.run(timed)
    lengths = [len(reading.ids) for reading in readings[: pieces.size]]
    tokens = sample.prompt_tokens + sample.answer_tokens
    if settings.per_state:
        steps = 1 if settings.states == "one" else sample.marks
        return seconds / lengths[0] * tokens * (1 + steps * (1 + settings.after_verb))
    # A job computes the shared prefix once for hundreds of episodes, and not once for each batch.
    shared = shared_length(model, sample.prompts)
    return seconds / (shared + sum(length - shared for length in lengths)) * (tokens - shared)


def _first_batch_size(model: LanguageModel, settings: Plan | Activations) -> devices.Pieces:
    """A CPU gains nothing from a larger batch, and its job is killed where a card's would raise."""
    pieces = batching(model, settings)
    if settings.batch_size is None and pieces.may_shrink and model.device.type != "cpu":
        pieces.size = LARGEST_BATCH
    return pieces


class _Rehearser:
    """Gathers the record. Each method holds a model only while it runs, so two never share memory."""

    def __init__(self) -> None:
        self.seconds: dict[str, Seconds] = {}
        self.loading: list[float] = []
        self.support: dict[str, Finding] = {}
        self.batch_sizes: dict[str, int] = {}

    def _load(self, subject: Subject, cases: list[Case]) -> LanguageModel:
        devices.free_memory()
        began = devices.clock()
        trains = any(case.interventions and "das" in case.interventions.methods for case in cases)
        model = load_model(subject, trains=trains)
        self.loading.append(devices.clock() - began)
        return model

    def _note_support(self, model: LanguageModel) -> None:
        """A failure in any case outweighs a success, and a longer trial a shorter one."""
        for path, new in findings(model).items():
            both = self.support.get(path, new), new
            self.support[path] = max(both, key=lambda found: (bool(found.cause), found.tokens))

    def _infer(self, case: Case, model: LanguageModel, finetune: float | None = None) -> None:
        """Rehearses the stages that run a model without changing it."""
        dumping, plan = _first_batch_size(model, case.activations), None
        sections = {"activations": dumping}
        with devices.on_no_memory(devices.SMALLER_MODEL):
            if case.plan:
                sections["plan"] = decoding = _first_batch_size(model, case.plan)
                with refusing("decoding fails", _UNSTABLE):
                    plan = _decode(case, model, _Sample(case, case.probed, decoding.size), decoding)
            with refusing("a dump fails", _UNSTABLE):
                dump = _dump(case, model, _Sample(case, case.probed, dumping.size), dumping)
            if case.interventions:
                with refusing("an intervention fails", _NO_INTERVENTIONS):
                    rehearse_interventions(model, case.interventions.methods)
        for section, pieces in sections.items():
            if pieces.may_shrink:
                earlier = self.batch_sizes.get(section, pieces.size)
                self.batch_sizes[section] = min(earlier, pieces.size)
        self.seconds[case.title] = Seconds(finetune=finetune, plan=plan, dump_activations=dump)
        self._note_support(model)

    def as_given(self, cases: list[Case]) -> None:
        """Rehearses cases that train nothing, and that all have the same weights."""
        with under(cases[0].title):
            model = self._load(cases[0].subject, cases)
        for case in cases:
            with under(case.title):
                self._infer(case, model)

    def _train(
        self, case: Case, settings: Finetune, tuned: Path
    ) -> tuple[float, Encoded, torch.Tensor]:
        """Saves the weights. Returns the seconds for an episode, and an example with its logits."""
        assert case.train
        sample = _Sample(case, [case.train], settings.batch_size, settings.examples)
        trainer, export = start_training(case.subject, settings, 0)
        seconds = _learn(trainer, sample.batch, settings.learning_rate)
        per_token = seconds / sum(map(_length, sample.batch))
        export(weights_folder(tuned))
        pair = sample.batch[: min(2, ceil(settings.batch_size / settings.accumulation))]
        with comparable(trainer.model):
            logits = trainer.logits(pair)[-len(pair[-1].answer) :].cpu()
        self._note_support(trainer.model)
        return per_token * (sample.prompt_tokens + sample.answer_tokens), pair[-1], logits

    def trained(self, case: Case, settings: Finetune, tuned: Path) -> None:
        """Trains for a few steps, saves the weights in `tuned`, and goes on with those."""
        devices.free_memory()
        seconds, example, logits = self._train(case, settings, tuned)
        saved = case.subject.model_copy(update={"tuned": tuned, "random_seed": None})
        model = self._load(saved, [case])
        with refusing("training and the saved model disagree", _UNSTABLE):
            ids = example.prompt + example.answer[:-1]
            Reference(model, ids, len(example.answer)).require_logits(logits)
        self._infer(case, model, seconds)

    def probes(self, cases: list[Case]) -> None:
        """Takes a few steps of each case's largest probe, once for cases that have the same."""
        devices.free_memory()
        timed: dict[str, float] = {}
        for case in cases:
            if case.probe:
                key = case.probe.model_dump_json()
                if key not in timed:
                    timed[key] = _probe(case, case.probe)
                update = {"train_probes": timed[key]}
                self.seconds[case.title] = self.seconds[case.title].model_copy(update=update)


def _probe(case: Case, settings: Probe) -> float:
    remedy = "lower `probe.width` or `probe.batch_size`"
    with under(case.title), devices.on_no_memory(remedy), refusing("a probe cannot train", remedy):
        return rehearse_probe(read_record(case.subject.record).hidden_size, settings)


def rehearse(out: Path, cases: list[Case]) -> None:
    """Writes the rehearsal's record, or raises an `InputError` for the first case that fails.

    Args:
        out: The job's folder.
        cases: Every use of one checkpoint in the study.
    """

    def weights(case: Case) -> str:
        return case.subject.model_dump_json(exclude={"icl", "demonstrations"})

    rehearser = _Rehearser()
    with devices.HostMemory() as host:
        for _, alike in groupby(sorted((c for c in cases if not c.training), key=weights), weights):
            rehearser.as_given(list(alike))
        for case in cases:
            if case.training:
                try:
                    with under(case.title):
                        rehearser.trained(case, case.training, out / "tuned")
                finally:
                    rmtree(out / "tuned", ignore_errors=True)
    peak_memory_mb = devices.peak_memory_mb()
    rehearser.probes(cases)  # their jobs ask for memory of their own
    rehearsal = Rehearsal(
        device=devices.device_name(),
        precision=devices.resolve(cases[0].subject.loading.precision),
        peak_memory_mb=peak_memory_mb,
        host_memory_mb=host.peak_mb,
        loading_seconds=mean(rehearser.loading),
        seconds=rehearser.seconds,
        support=rehearser.support,
        batch_sizes=rehearser.batch_sizes,
    )
    write_rehearsal(out, rehearsal)
    print(f"rehearsed on {rehearsal.device} in {rehearsal.precision}")
