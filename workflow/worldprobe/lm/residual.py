"""Reading hidden states at chosen tokens and layers, and computing no more than that takes."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any, NamedTuple

import torch

from worldprobe.lm.batches import Ids, Prefix, by_length, has_plain_cache, padded, shared_length
from worldprobe.lm.loading import LanguageModel


class Reading(NamedTuple):
    """A sequence, and groups of its positions. Each group gives one row: its mean state."""

    ids: Ids
    groups: Sequence[Sequence[int]]


class _Enough(Exception):
    """Ends a forward pass after the last layer that is wanted."""


def _blocks(model: LanguageModel) -> torch.nn.ModuleList | None:
    count = model.config.get_text_config().num_hidden_layers
    lists = [m for m in model.base_model.children() if isinstance(m, torch.nn.ModuleList)]
    return lists[0] if len(lists) == 1 and len(lists[0]) == count else None


def _forward(
    model: LanguageModel,
    ids: torch.Tensor,
    prefix: Prefix,
    layers: Sequence[int],
    means: torch.Tensor,
) -> dict[int, torch.Tensor]:
    """`means` is (batch, groups, tokens). Returns (batch, groups, hidden) for each layer."""

    def pooled(hidden: torch.Tensor) -> torch.Tensor:
        return (means.to(hidden.device) @ hidden.float()).cpu()

    arguments = prefix.arguments(len(ids))
    blocks = _blocks(model) if has_plain_cache(model) else None
    if blocks is None:
        states = model.base_model(ids, output_hidden_states=True, **arguments).hidden_states
        return {layer: pooled(states[layer]) for layer in layers}
    rows = {}

    def record(layer: int, _block: object, inputs: tuple[Any, ...], named: dict[str, Any]) -> None:
        rows[layer] = pooled(inputs[0] if inputs else named["hidden_states"])
        if layer == max(layers):
            raise _Enough

    # Hidden state k is the input of block k; the last one comes after the final norm.
    with ExitStack() as hooks, suppress(_Enough):
        for layer in {*layers} - {len(blocks)}:
            hook = blocks[layer].register_forward_pre_hook(partial(record, layer), with_kwargs=True)
            hooks.callback(hook.remove)
        rows[len(blocks)] = pooled(model.base_model(ids, **arguments).last_hidden_state)
    return rows


@torch.inference_mode()
def read_states(
    model: LanguageModel, readings: Sequence[Reading], layers: Sequence[int], batch_size: int
) -> Iterator[tuple[int, dict[int, torch.Tensor]]]:
    """Each reading's index, and its (groups, hidden) rows for each layer, shortest reading first."""
    if not readings:
        return
    sequences = [ids[: max(map(max, groups)) + 1] for ids, groups in readings]
    first = min(min(map(min, groups)) for _, groups in readings)
    prefix = Prefix(model, sequences[0][: min(shared_length(model, sequences), first)])
    for batch in by_length(sequences, batch_size):
        ids = padded([sequences[i][prefix.length :] for i in batch], model.device)
        means = torch.zeros(len(batch), max(len(readings[i].groups) for i in batch), ids.shape[1])
        for row, i in enumerate(batch):
            for g, group in enumerate(readings[i].groups):
                means[row, g, [token - prefix.length for token in group]] = 1 / len(group)
        states = _forward(model, ids, prefix, layers, means)
        for row, i in enumerate(batch):
            yield i, {layer: states[layer][row, : len(readings[i].groups)] for layer in layers}
