"""The stage `dump_activations`: one forward pass an episode, streamed to disk."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import chain, islice
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt
import pandas as pd
import torch

from worldprobe.config import Activations, Dataset
from worldprobe.data.pairs import statements
from worldprobe.formats import dumps
from worldprobe.formats.episodes import Episode, in_chunks, stream_episodes
from worldprobe.formats.models import read_record, resolve_layers
from worldprobe.formats.rehearsal import BATCH_SIZE
from worldprobe.formats.subject import Subject
from worldprobe.io.files import write_json
from worldprobe.io.progress import pausable, progress
from worldprobe.lm.loading import LanguageModel, load_model
from worldprobe.lm.prompts import Encoded, Prompter, prompter_for
from worldprobe.lm.running.batches import batching
from worldprobe.lm.running.reference import require_finite
from worldprobe.lm.running.states import Reading, read_states
from worldprobe.worlds import World
from worldprobe.worlds.catalogue import load_world, reference

CHUNK = 256
"""Episodes that are sorted by length together, and the most that a kill can lose."""
ENTITY_DEPTHS = (0.25, 0.5, 0.75)
"""A sweep keeps the entities at these shares of the depth, as they outnumber the states."""
_SENTENCE = re.compile(r"[^.;!?\n]*[.;!?]?")


class Row(NamedTuple):
    """One row of a dump: the mean state over `tokens`. `word` is an entity's own token ids."""

    role: str
    step: int
    name: str
    tokens: list[int]
    word: tuple[int, ...] = ()


def _action_row(episode: Episode, encoded: Encoded, step: int) -> Row:
    """h_t and the tokens of the action's sentence, which ends at the next one or at a mark."""
    start = episode.starts[step]
    limit = next((s for s in episode.starts[step + 1 :] if s >= 0), len(episode.answer))
    sentence = _SENTENCE.findall(episode.answer, start, limit)[0].rstrip()
    last = encoded.before(start + len(sentence) - 1) + 1
    return Row("action", step, "", list(range(encoded.before(start), last + 1)))


def _mention_rows(episode: Episode, encoded: Encoded, world: World[Any] | None) -> list[Row]:
    """A row for each fact that the prompt states, and a nameless one for all the entities' names."""
    stated = statements(world, json.loads(episode.problem)) if world else {}
    tokens = {fact: [*encoded.covering(span.start, span.stop)] for fact, span in stated.items()}
    tokens[""] = sorted({t for m in episode.mentions for t in encoded.covering(m.start, m.end)})
    return [Row("mention", 0, name, own) for name, own in tokens.items() if own]


def rows_of(
    episode: Episode, encoded: Encoded, settings: Activations, world: World[Any] | None = None
) -> list[Row]:
    """An episode's rows. The world says where the prompt states its facts."""
    if "reasoning" in settings.sites:
        return [Row("reasoning", at, "", [token]) for at, token in encoded.reasoned.items()]
    steps = list(encoded.marked)
    if not steps:
        return []
    if settings.states == "one":
        steps = [Random(episode.episode).choice(steps)]
    rows = [Row("state", t, "", [encoded.marked[t]]) for t in steps]
    if settings.after_verb or "verb" in settings.sites:
        rows += [Row("verb", t, "", [encoded.before(episode.verb_ends[t] - 1) + 1]) for t in steps]
    if "action" in settings.sites:
        rows += [_action_row(episode, encoded, t) for t in steps]
    if "mention" in settings.sites:
        rows += _mention_rows(episode, encoded, world)
    mentions: dict[str, list[range]] = {}
    for mention in episode.mentions:
        tokens = encoded.covering(mention.start, mention.end)
        mentions.setdefault(mention.name, []).append(tokens)
    for name, spans in mentions.items():
        word = tuple(encoded.prompt[token] for token in spans[0])
        rows.append(Row("entity", -1, name, sorted({span[-1] for span in spans}), word))
    return rows


def _readings(encoded: Encoded, rows: list[Row], per_state: bool) -> list[Reading]:
    """The passes that give an episode's rows, in their order."""
    ids = encoded.prompt + encoded.answer
    parts = [rows]
    if per_state:
        parts = [[row] for row in rows if not row.word] + [[row for row in rows if row.word]]
    return [Reading(ids, [row.tokens for row in part]) for part in parts if part]


def extract(
    model: LanguageModel,
    prompter: Prompter,
    episodes: Sequence[Episode],
    layers: list[int],
    settings: Activations,
    world: World[Any] | None = None,
) -> Iterator[tuple[int, dict[int, torch.Tensor]]]:
    """Yields consecutive rows of the episodes' dump, in no fixed order.

    Each item is the index of its first row, and the (rows, hidden) states of each layer.
    """
    readings = [
        reading
        for episode, encoded in zip(episodes, prompter.encode(episodes), strict=True)
        for reading in _readings(
            encoded, rows_of(episode, encoded, settings, world), settings.per_state
        )
    ]
    places = np.cumsum([0, *(len(reading.groups) for reading in readings)])
    together = 1 if settings.per_state else max(len(readings), 1)
    for first in range(0, len(readings), together):
        part = readings[first : first + together]
        for i, states in read_states(model, part, layers, settings.batch_size or BATCH_SIZE):
            yield int(places[first + i]), states


def _index(
    prompter: Prompter,
    chunks: Iterable[list[Episode]],
    settings: Activations,
    world: World[Any] | None,
) -> tuple[list[pd.DataFrame], list[tuple[int, ...]]]:
    """The index of each chunk, and the token ids of the distinct words."""
    words: dict[tuple[int, ...], int] = {}
    parts = []
    for chunk in chunks:
        records = [
            (
                episode.episode,
                *row[:3],
                row.tokens[-1],
                words.setdefault(row.word, len(words)) if row.word else -1,
            )
            for episode, encoded in zip(chunk, prompter.encode(chunk), strict=True)
            for row in rows_of(episode, encoded, settings, world)
        ]
        types = {"episode": str, "role": str, "step": int, "name": str, "token": int, "word": int}
        parts.append(pd.DataFrame(records, columns=list(types)).astype(types))
    return parts, list(words)


class _Writer:
    """Writes some of a dump's rows into an NPY file. A memory map would keep them all resident."""

    def __init__(self, path: Path, kept: npt.NDArray[np.bool_], width: int, resume: bool) -> None:
        """`kept` says which of the dump's rows belong in the file."""
        self.kept = kept
        self.places: npt.NDArray[np.int64] = np.cumsum(kept) - kept
        shape = int(kept.sum()), width
        if not resume:
            np.lib.format.open_memmap(path, "w+", np.float32, shape)
        self.start = path.stat().st_size - 4 * shape[0] * shape[1]
        self.file = path.open("r+b")

    def write(self, row: int, values: torch.Tensor) -> None:
        """`values` are the dump's rows from `row` on."""
        self.file.seek(self.start + 4 * int(self.places[row]) * values.shape[1])
        self.file.write(values.numpy()[self.kept[row : row + len(values)]].tobytes())

    def sync(self) -> None:
        self.file.flush()
        os.fsync(self.file.fileno())


def _files(settings: Activations, blocks: int) -> list[tuple[int, dumps.Part]]:
    """The layer and the part of each file that a dump has."""
    whole = resolve_layers(settings.layers, blocks)
    files: list[tuple[int, dumps.Part]] = [(layer, "layer") for layer in whole]
    if settings.sweep:
        few = {round(depth * blocks) for depth in ENTITY_DEPTHS}
        files += [(layer, "states") for layer in range(blocks + 1) if layer not in whole]
        files += [(layer, "entities") for layer in sorted(few) if layer not in whole]
    return files


def dump_activations(
    out: Path,
    subject: Subject,
    episodes: list[Path],
    settings: Activations,
    shard: tuple[int, int],
    dataset: Dataset | None = None,
    rehearsal: Path | None = None,
) -> None:
    """Writes the hidden states that probes read, and an index that says what each row is.

    Args:
        out: The job's folder. The dump resumes after the last chunk that was written there.
        subject: The model, and the demonstrations that it is shown.
        episodes: The folders of the splits, whose answers the model is made to read.
        settings: Which layers and tokens to keep.
        shard: This job's index, and the number of jobs that share the episodes.
        dataset: The world and its wording, which only the site `mention` needs.
        rehearsal: The folder of the model's rehearsal, which gives its fast paths and batch size.
    """

    def chunks() -> Iterator[list[Episode]]:
        """This shard's episodes, read anew from disk. An empty shard has one empty chunk."""
        own = in_chunks(islice(stream_episodes(*episodes), shard[0], None, shard[1]), CHUNK)
        return chain([next(own, [])], own)

    record = read_record(subject.record)
    wanted = _files(settings, record.blocks)
    layers = sorted({layer for layer, _ in wanted})
    prompter = prompter_for(subject, next(stream_episodes(*episodes)))
    world = load_world(reference(dataset)) if dataset else None
    index, words = _index(prompter, chunks(), settings, world)
    firsts = np.cumsum([0, *map(len, index)]).tolist()
    marker = out / "resume.json"
    done = json.loads(marker.read_text())["chunks"] if marker.exists() else 0
    if done:
        print(f"resuming after {done} of {len(index)} chunks")
    model = load_model(subject, rehearsal=rehearsal)
    whole_index = pd.concat(index, ignore_index=True)
    writers = {
        (layer, part): _Writer(
            dumps.layer_file(out, layer, part),
            dumps.rows_in(part, whole_index),
            record.hidden_size,
            resume=done > 0,
        )
        for layer, part in wanted
    }
    pieces = batching(model, settings, rehearsal)

    def write_chunk(c: int, chunk: list[Episode], batch_size: int) -> None:
        batched = settings.model_copy(update={"batch_size": batch_size})
        for place, states in extract(model, prompter, chunk, layers, batched, world):
            for layer, values in states.items():
                require_finite(values, f"layer {layer}")
            for (layer, _), writer in writers.items():
                writer.write(firsts[c] + place, states[layer])

    with ExitStack() as files:
        for writer in writers.values():
            files.enter_context(writer.file)
        left = islice(chunks(), done, None)
        for c in pausable(progress(range(done, len(index)), f"chunks of {CHUNK} episodes")):
            pieces.run(partial(write_chunk, c, next(left)))
            for writer in writers.values():
                writer.sync()
            write_json(marker, {"chunks": c + 1})
    np.save(out / dumps.WORDS, word_embeddings(model, words))
    whole_index.to_parquet(out / dumps.INDEX)


@torch.inference_mode()
def word_embeddings(model: LanguageModel, words: list[tuple[int, ...]]) -> dumps.Floats:
    """Returns (words, hidden): the mean input embedding of each word's tokens."""
    embed = model.get_input_embeddings()
    vectors = np.empty((len(words), embed.weight.shape[1]), np.float32)
    for row, word in enumerate(words):
        vectors[row] = embed(torch.tensor(word, device=model.device)).float().mean(0).cpu().numpy()
    return vectors
