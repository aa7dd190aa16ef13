"""The stage `check`, which refuses what cannot finish without loading any weights."""

from collections.abc import Iterable
from heapq import nlargest
from pathlib import Path

import torch

from worldprobe.config import Plan
from worldprobe.errors import InputError, under
from worldprobe.formats.cases import Case
from worldprobe.formats.episodes import Episode, read_episodes, stored_count, stream_episodes
from worldprobe.formats.models import ModelRecord, read_record, resolve_layers
from worldprobe.lm.loading.adapters import quantization_method
from worldprobe.lm.loading.fetch import skeleton
from worldprobe.lm.loading.hub import ensure, locate
from worldprobe.lm.prompts import load_prompter, prompter_for
from worldprobe.lm.running.answering import token_limits
from worldprobe.lm.training.lora import add_lora
from worldprobe.lm.training.schedule import count_steps

LONGEST = 1000
"""How many of a split's longest episodes are tokenised. The model stages check all of theirs."""
DECODED = 50
"""How many of those are also decoded again, and compared with the chat template's own text."""


def longest(episodes: Iterable[Episode], count: int) -> list[Episode]:
    """Returns so many episodes with the most characters, the longest first."""
    return nlargest(count, episodes, key=lambda e: sum(map(len, e.texts)))


def check(out: Path, cases: list[Case]) -> None:
    """Raises an `InputError` for the first case that cannot run, and writes nothing.

    Args:
        out: The job's folder.
        cases: Every use of one model, with all the checkpoints of its series.
    """
    checkpoints = {case.subject.record: case for case in reversed(cases)}
    seen: dict[str, str] = {}
    for case in reversed(checkpoints.values()):
        with under(case.title):
            record = read_record(case.subject.record)
            _complete(record)
            name = f"{_name(record)} ({case.title})"
            if record.content in seen:
                raise InputError(
                    f"checkpoints: {_name(record)} has the same weights as {seen[record.content]}; "
                    "remove one of them from the series"
                )
            if record.content:
                seen[record.content] = name
    for case in cases:
        with under(case.title):
            _check_model(case)
            _check_episodes(case)


def _name(record: ModelRecord) -> str:
    files = record.adapter or record.weights
    return f"{files.source!r} at {files.commit:.8}" if files.commit else repr(files.source)


def _complete(record: ModelRecord) -> None:
    ensure(record.weights)
    ensure(record.tokenizer, weights=False)
    if record.adapter:
        ensure(record.adapter)


def _check_model(case: Case) -> None:
    record = read_record(case.subject.record)
    resolve_layers(case.activations.layers, record.blocks)
    if case.interventions:
        resolve_layers(case.interventions.layers, record.blocks, "interventions.layers")
    if case.subject.random_seed is not None:
        return
    model = skeleton(locate(record.weights), record.trust_remote_code)
    wanted = case.subject.loading.quantization
    if wanted != "none" and (method := quantization_method(model)):
        saved = model.config.to_dict()["quantization_config"]
        if not saved.get(f"load_in_{wanted}"):
            raise InputError(
                f"the checkpoint is quantised already, with {method}, and cannot be loaded in "
                f"{wanted}; set `quantization: none`"
            )
    if case.training:
        with torch.device("meta"):
            add_lora(model, case.training)


def _check_episodes(case: Case) -> None:
    splits = [case.probed]
    if case.training and case.train:
        splits.append([case.train])
        count = stored_count(case.train)
        if (case.training.examples or 0) > count:
            raise InputError(
                f"examples: is {case.training.examples}, but the training split has only "
                f"{count} episodes; set `examples: null` to use them all"
            )
        steps = count_steps(count, case.training)
        if max(case.training.checkpoints, default=0) > steps:
            raise InputError(f"checkpoints: training has only {steps} steps")
    for folders in splits:
        hardest = longest(stream_episodes(*folders), LONGEST)
        prompter = prompter_for(case.subject, hardest[0])
        prompter.encode(hardest)  # it refuses what does not fit the context or the vocabulary
        for episode in hardest[:DECODED]:
            prompter.require_faithful(episode)
    if case.plan:
        for folder in case.decoded:
            _check_token_limit(case, case.plan, read_episodes(folder))


def _check_token_limit(case: Case, settings: Plan, episodes: list[Episode]) -> None:
    """Every gold answer must fit the limit on new tokens, and that limit must fit the context."""
    prompter = load_prompter(case.subject, episodes[0].instruction, settings.thinking)
    limits, encoded = token_limits(settings, prompter, episodes), prompter.encode(episodes)
    # An answer is whole with its last character. The token that ends the turn need not fit.
    answer = max(
        e.before(len(episode.answer.rstrip()) - 1) + 2 - len(e.prompt) - e.trace_length
        for e, episode in zip(encoded, episodes, strict=True)
    )
    trace = max(e.trace_length for e in encoded) if prompter.thinking and episodes[0].trace else 0
    for key, part, needed, limit in (
        ("max_new_tokens", "answer", answer, limits.answer),
        ("max_trace_tokens", "trace", trace, limits.trace),
    ):
        if needed > limit:
            raise InputError(
                f"plan.{key}: the longest gold {part} takes {needed} tokens, so a right "
                f"{part} would be cut off at {limit}; raise it, or leave it unset"
            )
