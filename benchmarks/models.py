"""Dumping and decoding, each against the usual way to write it."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import torch

from benchmarks.race import Sides
from worldprobe.config import Activations, Dataset, Icl, Loading, Origin, Plan
from worldprobe.config.files import read_yaml
from worldprobe.data.episodes import synthesize
from worldprobe.devices import device
from worldprobe.formats.episodes import Episode, read_episodes
from worldprobe.formats.subject import Subject
from worldprobe.lm.loading import load_model
from worldprobe.lm.loading.fetch import fetch_model
from worldprobe.lm.prompts import Prompter, load_prompter
from worldprobe.lm.running.activations import extract
from worldprobe.lm.running.answering import stop_ids, stopping_rule
from worldprobe.lm.running.batches import batching, by_length, padded
from worldprobe.lm.running.generation import Decoder, Finished
from worldprobe.pipeline.code import ROOT
from worldprobe.pipeline.settings import load_config

EPISODES = 256 if device().type == "cuda" else 16
BATCH, PLAN_BATCH, NEW_TOKENS = 8, 16, 32
Wanted = Sequence[tuple[list[int], list[int]]]
"""Token ids, and the positions whose states are kept."""


def paper_settings() -> dict[str, Any]:
    return read_yaml(ROOT / "workflow/presets/paper.yaml")


@dataclass(frozen=True)
class Course:
    """The default study's problems, with its short prompts or with the full instruction."""

    folder: Path
    source: str
    short: bool
    quantization: Literal["none", "8bit", "4bit"] = "none"

    def prepare(
        self, icl: bool, count: int = EPISODES, dataset: Dataset | None = None
    ) -> tuple[Subject, Prompter, list[Episode]]:
        dataset = dataset or next(iter(load_config({}).datasets.values()))
        changes = {"wording": "short" if self.short else "full", "train": 8, "test": count}
        for split in ("train", "test"):
            (self.folder / split).mkdir()
            synthesize(self.folder / split, dataset.model_copy(update=changes), split)
        fetch_model(self.folder, Origin(source=self.source))
        subject = Subject(
            record=self.folder,
            loading=Loading(quantization=self.quantization),
            icl=Icl() if icl and not self.short else None,
            demonstrations=self.folder / "train",
        )
        episodes = read_episodes(self.folder / "test")
        return subject, load_prompter(subject, episodes[0].instruction), episodes


def with_nnsight(subject: Subject) -> Any:
    """A copy of the model, since nnsight changes the one that it wraps."""
    os.environ["NNSIGHT_CONFIG"] = str(Path(__file__).with_name("nnsight.yaml"))
    import nnsight

    return nnsight.NNsight(load_model(subject))


def activations(course: Course) -> Sides:
    """The result is h_t for every state. Ours also gives the contextual embeddings."""
    # A dump shares one prefix among 256 episodes. This is as near to that as the time allows.
    subject, prompter, episodes = course.prepare(icl=True, count=max(EPISODES, 32))
    model = load_model(subject)
    layer = max(model.config.num_hidden_layers - 5, 1)
    by_episode = [
        (e.prompt + e.answer, [e.before(start) for start in episode.starts])
        for e, episode in zip(prompter.encode(episodes), episodes, strict=True)
    ]
    by_state = [(ids[: token + 1], [token]) for ids, tokens in by_episode for token in tokens]

    def ours() -> torch.Tensor:
        runs = dict(
            extract(model, prompter, episodes, [layer], Activations(batch_size=BATCH, sweep=False))
        )
        counts = (len(tokens) for _, tokens in by_episode)
        return torch.cat([runs[i][layer][:n] for i, n in zip(sorted(runs), counts, strict=True)])

    @torch.no_grad()
    def passes(wanted: Wanted, read: Any) -> torch.Tensor:
        rows: dict[int, torch.Tensor] = {}
        for batch in by_length([ids for ids, _ in wanted], BATCH):
            states = read(padded([wanted[i][0] for i in batch], model.device))
            rows |= {i: states[row, wanted[i][1]] for row, i in enumerate(batch)}
        return torch.cat([rows[i] for i in sorted(rows)])

    def hidden_states(ids: torch.Tensor) -> Any:
        result = model.base_model(ids, output_hidden_states=True, use_cache=False)
        return result.hidden_states[layer]

    yield "ours", ours
    yield "per-state", lambda: passes(by_state, hidden_states)
    yield "per-episode", lambda: passes(by_episode, hidden_states)

    traced = with_nnsight(subject)
    import nnsight

    def trace(ids: torch.Tensor) -> Any:
        with traced.trace(ids, use_cache=False) as tracer:
            states = nnsight.save(traced.model.layers[layer].input)
            tracer.stop()
        return states

    yield "nnsight", lambda: passes(by_episode, trace)


def decode(
    model: Any, prompts: Sequence[list[int]], finished: Finished, limit: int, batch_size: int
) -> list[list[int]]:
    """The greedy continuation of each prompt, in the order given, as the stage `plan` batches them."""
    decoder = Decoder(model, prompts, limit, batching(model, Plan(batch_size=batch_size)))
    answers: dict[int, list[int]] = {}
    for batch in by_length(prompts, batch_size):
        found = decoder([prompts[i] for i in batch], finished, limit)
        answers.update(zip(batch, found, strict=True))
    return [answers[i] for i in range(len(prompts))]


def plan(course: Course) -> Sides:
    """The result is the answers' tokens, padded with 0."""
    subject, prompter, episodes = course.prepare(icl=True)
    model, stop = load_model(subject), episodes[0].stop
    prompts = [e.prompt for e in prompter.encode(episodes)]
    finished = stopping_rule(model, prompter, stop)

    def table(answers: list[list[int]]) -> torch.Tensor:
        return torch.tensor([ids + [0] * (NEW_TOKENS - len(ids)) for ids in answers])

    def generate(batch: list[list[int]]) -> Any:
        ids = padded(batch, model.device, left=True)
        return model.generate(
            ids,
            attention_mask=padded([[1] * len(p) for p in batch], model.device, left=True),
            max_new_tokens=NEW_TOKENS,
            do_sample=False,
            pad_token_id=0,
            eos_token_id=list(stop_ids(model, prompter)),
            stop_strings=stop,
            tokenizer=prompter.tokenizer,
        )[:, ids.shape[1] :].tolist()

    def usual() -> torch.Tensor:
        answers: dict[int, list[int]] = {}
        for batch in by_length(prompts, PLAN_BATCH):
            answers |= dict(zip(batch, generate([prompts[i] for i in batch]), strict=True))
        return table([answers[i] for i in sorted(answers)])

    yield "ours", lambda: table(decode(model, prompts, finished, NEW_TOKENS, PLAN_BATCH))
    yield "generate", usual
