"""Reading the hidden states of chosen tokens from many sequences, with as little work as it takes.

The tokens that open every sequence are computed once, each sequence ends at the last token that is
read, and each pass ends at the deepest layer that is read.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import accumulate
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from worldprobe.lm.running.batches import by_length, padded
from worldprobe.lm.running.cache import Prefix, shared_length
from worldprobe.lm.running.forward import forward
from worldprobe.lm.running.reference import Ids, LanguageModel

LONG = 1024
"""A sequence with more tokens of its own has a pass to itself, which needs no attention mask.

After a prefix, transformers builds a mask that is quadratic in the length.
"""


class Reading(NamedTuple):
    """A sequence, and groups of its positions. Each group gives one row: its mean state."""

    ids: Ids
    groups: Sequence[Sequence[int]]


def _read_batch(
    model: LanguageModel, batch: Sequence[Reading], prefix: Prefix, layers: Sequence[int]
) -> dict[int, Tensor]:
    """Returns (groups, hidden) for each layer, with the groups of all the readings in order."""
    ids = padded([reading.ids[prefix.length :] for reading in batch], model.device)
    groups = [
        [row * ids.shape[1] + token - prefix.length for token in group]
        for row, reading in enumerate(batch)
        for group in reading.groups
    ]
    places = torch.tensor([place for group in groups for place in group])
    starts = torch.tensor([0, *accumulate(map(len, groups[:-1]))])
    means = {}

    def pool(layer: int, states: Tensor) -> None:
        table, device = states.flatten(0, 1).float(), states.device
        means[layer] = embedding_bag(places.to(device), table, starts.to(device), mode="mean").cpu()

    hooks = {layer: partial(pool, layer) for layer in layers}
    forward(model, ids, hooks=hooks, cache=prefix.cache(len(batch)))
    return means


@torch.inference_mode()
def read_states(
    model: LanguageModel, readings: Sequence[Reading], layers: Sequence[int], batch_size: int
) -> Iterator[tuple[int, dict[int, Tensor]]]:
    """Yields each reading's index with its (groups, hidden) rows by layer, the shortest first.

    The rows are in float32 on the CPU.
    """
    if not readings:
        return
    readings = [Reading(ids[: max(map(max, groups)) + 1], groups) for ids, groups in readings]
    sequences = [reading.ids for reading in readings]
    first_read = min(min(map(min, reading.groups)) for reading in readings)
    prefix = Prefix(model, sequences[0][: min(shared_length(model, sequences), first_read)])
    passes: list[tuple[list[int], Prefix]] = []
    for batch in by_length(sequences, batch_size):
        short = [i for i in batch if len(sequences[i]) - prefix.length <= LONG]
        passes += [(short, prefix)] if short else []
        passes += [([i], Prefix(model, [])) for i in batch[len(short) :]]
    for batch, start in passes:
        means = _read_batch(model, [readings[i] for i in batch], start, layers)
        counts = [len(readings[i].groups) for i in batch]
        parts = {layer: means[layer].split(counts) for layer in layers}
        for row, i in enumerate(batch):
            yield i, {layer: parts[layer][row] for layer in layers}
