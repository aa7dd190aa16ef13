"""The stage `check`, which refuses a study that cannot finish before any costly job starts."""

from heapq import nlargest
from pathlib import Path

from worldprobe.errors import InputError
from worldprobe.formats.cases import Case, naming
from worldprobe.formats.episodes import read_episodes
from worldprobe.formats.models import read_record, resolve_layers
from worldprobe.lm.hub import ensure
from worldprobe.lm.prompts import load_prompter
from worldprobe.lm.schedule import count_steps

LONGEST = 1000
"""How many of a split's longest episodes are tokenised. The model stages check all of theirs."""


def check(out: Path, cases: list[Case]) -> None:
    for case in cases:
        with naming(case):
            _check(case)


def _check(case: Case) -> None:
    record = read_record(case.subject.record)
    ensure(record.weights)
    ensure(record.tokenizer, weights=False)
    if record.adapter:
        ensure(record.adapter)
    resolve_layers(case.activations.layers, record.blocks)
    probed = [episode for folder in case.probed for episode in read_episodes(folder)]
    uses = [(probed, case.plan.max_new_tokens)]
    if case.training:
        train = read_episodes(case.train)
        uses.append((train, 0))
        steps = count_steps(len(train), case.training)
        if max(case.training.checkpoints, default=0) > steps:
            raise InputError(f"checkpoints: training has only {steps} steps")
    for episodes, new_tokens in uses:
        prompter = load_prompter(case.subject, episodes[0].instruction)
        longest = nlargest(LONGEST, episodes, key=lambda e: len(e.prompt) + len(e.answer))
        tokens = max(len(encoded.prompt) for encoded in prompter.encode(longest))
        prompter.require_fit(tokens + new_tokens, "its new tokens")
