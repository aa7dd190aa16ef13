"""The stage `plan`, in which the model answers each problem."""

import json
from itertools import product
from pathlib import Path

from worldprobe.config import Plan
from worldprobe.formats.episodes import read_episodes, shard_of, write_answers
from worldprobe.formats.subject import Subject
from worldprobe.io.files import write_json
from worldprobe.io.progress import progress
from worldprobe.lm.loading import load_model
from worldprobe.lm.prompts import load_prompter
from worldprobe.lm.resuming import resumable
from worldprobe.lm.running.answering import Answerer, Written, token_limits
from worldprobe.lm.running.batches import batching, by_length
from worldprobe.lm.running.generation import Sampling

RESUME = "resume.json"


def plan(
    out: Path,
    subject: Subject,
    episodes: Path,
    settings: Plan,
    shard: tuple[int, int],
    checkpoint_minutes: float = 2.0,
    rehearsal: Path | None = None,
) -> None:
    """Writes the model's answers to each episode of a shard, with the tokens that it wrote.

    Args:
        out: The job's folder. Decoding resumes from what an earlier job left there.
        subject: The model, and the demonstrations that it is shown.
        episodes: The folder of the split.
        settings: How to decode.
        shard: This job's index, and the number of jobs that share the split.
        checkpoint_minutes: How often the answers are saved, in case the job is killed.
        rehearsal: The folder of the model's rehearsal, which gives its fast paths and batch size.
    """
    everything = read_episodes(episodes)
    prompter = load_prompter(subject, everything[0].instruction, settings.thinking)
    own, limits = shard_of(everything, shard), token_limits(settings, prompter, everything)
    asked = list(product((episode.episode for episode in own), range(settings.samples)))
    prompts = [e.prompt for e in prompter.encode(own) for _ in range(settings.samples)]
    model = load_model(subject, rehearsal=rehearsal)
    pieces = batching(model, settings, rehearsal)
    answerer = Answerer(model, prompter, prompts, everything[0].stop, limits, pieces)
    written: dict[int, Written] = {}
    if (out / RESUME).exists():
        written = {i: Written(*ids) for i, ids in json.loads((out / RESUME).read_bytes())}
        print(f"resuming after {len(written)} of {len(asked)} episodes")

    def save() -> None:
        write_json(out / RESUME, list(written.items()))

    left = [batch for batch in by_length(prompts, pieces.size) if not written.keys() >= {*batch}]
    for batch in resumable(progress(left, "decoding"), save, checkpoint_minutes):
        sampling = Sampling(settings.temperature, [str(asked[i]) for i in batch])
        found = answerer.write([prompts[i] for i in batch], sampling)
        written.update(zip(batch, found, strict=True))
    write_answers(out, (answerer.answer(*name, written[i]) for i, name in enumerate(asked)))
