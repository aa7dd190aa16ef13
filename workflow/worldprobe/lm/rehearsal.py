"""The stage `rehearse`, which runs each of a model's costly jobs briefly on the node it will get.

Each job's work is done twice, with the study's own batch size. A batch of the longest episodes
shows that it fits and gives the plain forward pass's results, and warms the device up. A batch of
middling ones is then timed.
"""

from collections.abc import Callable, Sequence
from itertools import groupby
from math import ceil
from pathlib import Path
from random import Random
from statistics import mean
from tempfile import TemporaryDirectory

import torch

from worldprobe import devices
from worldprobe.config import Finetune
from worldprobe.errors import InputError
from worldprobe.formats.cases import Case, naming
from worldprobe.formats.episodes import Episode, read_episodes
from worldprobe.formats.models import read_record, resolve_layers
from worldprobe.formats.rehearsal import Rehearsal, Seconds, write_rehearsal
from worldprobe.formats.subject import Subject, weights_folder
from worldprobe.lm.activations import extract
from worldprobe.lm.batches import Prefix, shared_length
from worldprobe.lm.decoding import stopping_rule
from worldprobe.lm.finetune import start_training
from worldprobe.lm.greedy import Decoder, decodes_plainly
from worldprobe.lm.loading import load_model
from worldprobe.lm.plain import LanguageModel, Plain, evaluating, refusing, require_finite
from worldprobe.lm.preflight import LONGEST, longest
from worldprobe.lm.prompts import Encoded, load_prompter
from worldprobe.lm.residual import Reading, read_states
from worldprobe.lm.trainer import Trainer

SAMPLE = 256
"""How many episodes the middling ones are chosen from."""
MOST_STEPS = 8
"""The steps on one batch within which its loss must fall."""
LEARNED = 0.05
"""A loss under this has nowhere to fall."""
_UNSTABLE = "give the model `precision: fp32` and `quantization: none`, or choose another model"


class _Sample:
    """The longest and the middling episodes of a split, as the case's model is shown them."""

    def __init__(self, case: Case, episodes: list[Episode]) -> None:
        self.prompter = load_prompter(case.subject, episodes[0].instruction)
        self.stop = episodes[0].stop
        self._longest = self._by_length(longest(episodes, LONGEST))
        self._drawn = self._by_length(Random(0).sample(episodes, min(SAMPLE, len(episodes))))
        self.encoded = [encoded for _, encoded in self._longest + self._drawn]

    def _by_length(self, episodes: list[Episode]) -> list[tuple[Episode, Encoded]]:
        pairs = zip(episodes, self.prompter.encode(episodes), strict=True)
        return sorted(pairs, key=lambda pair: -len(pair[1].prompt) - len(pair[1].answer))

    def longest(self, count: int) -> list[Encoded]:
        """The longest is first."""
        return [encoded for _, encoded in self._longest[:count]]

    def middling(self, count: int) -> list[Episode]:
        start = max(len(self._drawn) - count, 0) // 2
        return [episode for episode, _ in self._drawn[start : start + count]]


def _seconds(work: Callable[[], object]) -> float:
    began = devices.clock()
    work()
    return devices.clock() - began


def _require_learning(trainer: Trainer, batch: Sequence[Encoded], peak: float) -> None:
    """The rate doubles from step to step, so that one of them is neither too small nor too large."""
    for step in range(MOST_STEPS):
        torch.manual_seed(0)  # the same dropout in every step, so that the losses compare
        trainer.step(batch, max(peak, 1e-4) * 2 ** min(step - 4, 0))
        if step and trainer.losses[-1] < max(trainer.losses[0], LEARNED):
            return
    raise InputError(
        f"the loss of one batch goes from {trainer.losses[0]:.3g} to {trainer.losses[-1]:.3g} in "
        f"{MOST_STEPS} steps on it; lower `learning_rate`, or give the model `precision: fp32`"
    )


def _train(case: Case, settings: Finetune, tuned: Path) -> tuple[float, Encoded, torch.Tensor]:
    """Saves the weights. Returns the seconds for an episode, and an example with its logits."""
    sample = _Sample(case, read_episodes(case.train)[: settings.examples])
    trainer, export = start_training(case.subject, settings, 0)
    hardest = sample.longest(settings.batch_size)
    _require_learning(trainer, hardest, settings.learning_rate)
    batch = sample.prompter.encode(sample.middling(settings.batch_size))
    # The faster of two steps is the one that another job on the node has disturbed less.
    rate = settings.learning_rate / 16
    seconds = min(_seconds(lambda: trainer.step(batch, rate)) for _ in range(2))
    export(weights_folder(tuned))
    pair = hardest[: min(2, ceil(settings.batch_size / settings.accumulation))]
    with evaluating(trainer.model):
        logits = trainer.logits(pair)[-len(pair[-1].answer) :].cpu()
    return seconds / len(batch), pair[-1], logits


def _plan(case: Case, model: LanguageModel, sample: _Sample) -> float:
    limit, size = case.plan.max_new_tokens, case.plan.batch_size
    decoder = Decoder(model, [encoded.prompt for encoded in sample.encoded], limit, size)
    if not decodes_plainly(model, decoder, [e.prompt for e in sample.longest(size)], limit):
        raise InputError(f"decoding differs from the plain forward pass; {_UNSTABLE}")
    batch = sample.prompter.encode(sample.middling(size))
    stops = stopping_rule(model, sample.prompter, sample.stop)
    gold = mean(len(encoded.answer) for encoded in batch)

    def finished(ids: list[int]) -> bool:
        """Once it is trained, a model writes about as much as the gold answers hold."""
        return len(ids) >= gold if case.training else stops(ids)

    return _seconds(lambda: decoder([e.prompt for e in batch], finished, limit)) / len(batch)


@torch.inference_mode()
def _dump(case: Case, model: LanguageModel, sample: _Sample) -> float:
    settings = case.activations
    layers = resolve_layers(settings.layers, read_record(case.subject.record).blocks)
    size = 1 if settings.per_state else settings.batch_size
    readings = [
        Reading(e.prompt + e.answer, [[len(e.prompt) - 1 + t] for t in range(len(e.answer))])
        for e in sample.longest(size)
    ]
    states = dict(read_states(model, readings, layers, size))
    plain = Plain(model, readings[-1].ids)
    for layer in layers:
        require_finite(torch.cat([rows[layer] for rows in states.values()]), f"layer {layer}")
        if not plain.has_states(layer, readings[-1].groups, states[len(readings) - 1][layer]):
            raise InputError(f"the dump of layer {layer} differs from the plain one; {_UNSTABLE}")
    batch = sample.middling(size)
    seconds = _seconds(lambda: list(extract(model, sample.prompter, batch, layers, settings)))
    # A job computes the shared prefix once for hundreds of episodes, and not once for each batch.
    prompts = [encoded.prompt for encoded in sample.prompter.encode(batch)]
    prefix = _seconds(lambda: Prefix(model, prompts[0][: shared_length(model, prompts)]))
    return max(seconds - prefix, seconds / 4) / len(batch)


def _infer(case: Case, model: LanguageModel, finetune: float | None) -> Seconds:
    sample = _Sample(case, [episode for split in case.probed for episode in read_episodes(split)])
    with refusing("decoding fails", _UNSTABLE), devices.on_no_memory("lower `plan.batch_size`"):
        plan = _plan(case, model, sample)
    with (
        refusing("a dump fails", _UNSTABLE),
        devices.on_no_memory("lower `activations.batch_size`"),
    ):
        dump = _dump(case, model, sample)
    return Seconds(finetune=finetune, plan=plan, dump_activations=dump)


class _Rehearser:
    """Its methods hold a model only while they run, so that two never share the memory."""

    def __init__(self) -> None:
        self.seconds: dict[str, Seconds] = {}
        self.loading: list[float] = []

    def _load(self, subject: Subject) -> LanguageModel:
        devices.free_memory()
        began = devices.clock()
        model = load_model(subject)
        self.loading.append(devices.clock() - began)
        return model

    def as_given(self, cases: list[Case]) -> None:
        """The cases must have the same weights."""
        with naming(cases[0]):
            model = self._load(cases[0].subject)
        for case in cases:
            with naming(case):
                self.seconds[case.title] = _infer(case, model, None)

    def trained(self, case: Case, settings: Finetune, tuned: Path) -> None:
        devices.free_memory()
        seconds, example, logits = _train(case, settings, tuned)
        model = self._load(case.subject.model_copy(update={"tuned": tuned, "random_seed": None}))
        plain = Plain(model, example.prompt + example.answer[:-1], len(example.answer))
        if not plain.has_logits(logits):
            raise InputError(f"training and the saved model give different logits; {_UNSTABLE}")
        self.seconds[case.title] = _infer(case, model, seconds)


def rehearse(out: Path, cases: list[Case]) -> None:
    """The cases are those of one checkpoint."""

    def weights(case: Case) -> str:
        return case.subject.model_dump_json(exclude={"icl", "demonstrations"})

    rehearser = _Rehearser()
    for _, alike in groupby(sorted((c for c in cases if not c.training), key=weights), weights):
        rehearser.as_given(list(alike))
    for case in cases:
        if case.training:
            with naming(case), TemporaryDirectory(dir=out) as tuned:
                rehearser.trained(case, case.training, Path(tuned))
    rehearsal = Rehearsal(
        device=devices.device_name(),
        precision=devices.resolve(cases[0].subject.loading.precision),
        peak_memory_mb=devices.peak_memory_mb(),
        loading_seconds=mean(rehearser.loading),
        seconds=rehearser.seconds,
    )
    write_rehearsal(out, rehearsal)
    print(f"rehearsed on {rehearsal.device} in {rehearsal.precision}")
