"""Batches of token ids, and computing their shared prefix once."""

import copy
import inspect
from collections.abc import Sequence

import torch
from transformers import DynamicCache
from transformers.cache_utils import DynamicLayer, DynamicSlidingWindowLayer

from worldprobe.lm.loading import LanguageModel

Ids = Sequence[int]


def by_length(sequences: Sequence[Ids], size: int) -> list[list[int]]:
    """Batches of indices, with like lengths together so that little is padded."""
    order = sorted(range(len(sequences)), key=lambda i: len(sequences[i]))
    return [order[start : start + size] for start in range(0, len(order), size)]


def padded(
    sequences: Sequence[Ids], device: torch.device, fill: int = 0, left: bool = False
) -> torch.Tensor:
    """Padding on the right needs no mask: no real token of a causal model attends to it."""
    width = max(map(len, sequences))
    rows = ((list(ids), [fill] * (width - len(ids))) for ids in sequences)
    return torch.tensor([pad + ids if left else ids + pad for ids, pad in rows], device=device)


def has_plain_cache(model: LanguageModel) -> bool:
    """Whether the model caches keys and values alone, so that rows can be copied and dropped."""
    takes = inspect.signature(model.base_model.forward).parameters
    if not {"cache", "position_ids"} <= takes.keys() or getattr(model, "_is_stateful", False):
        return False
    layers = DynamicCache(config=model.config).layers
    return all(type(layer) in (DynamicLayer, DynamicSlidingWindowLayer) for layer in layers)


def has_independent_rows(model: LanguageModel) -> bool:
    """Under 8-bit, the outliers of a whole batch decide which of its features are rounded."""
    return not getattr(model, "is_loaded_in_8bit", False)


def shared_length(model: LanguageModel, sequences: Sequence[Ids]) -> int:
    """How many leading tokens can be computed once. Each sequence keeps one of its own."""
    if len(sequences) < 2 or not has_plain_cache(model):
        return 0
    limit = min(map(len, sequences)) - 1
    return next((i for i in range(limit) if len({ids[i] for ids in sequences}) > 1), limit)


class Prefix:
    """The keys and values of the tokens that open every sequence. Gradients flow through them."""

    def __init__(self, model: LanguageModel, ids: Ids) -> None:
        self.length = len(ids)
        self._cache = None
        if ids:
            self._cache = model.base_model(padded([ids], model.device), use_cache=True).cache

    def arguments(self, rows: int) -> dict[str, object]:
        """What a forward pass over `rows` continuations takes. It changes a cache in place."""
        if self._cache is None:
            return {"use_cache": False}
        cache = copy.copy(self._cache)
        cache.layers = [copy.copy(layer) for layer in cache.layers]
        for layer in cache.layers:
            layer.keys = layer.keys.expand(rows, -1, -1, -1)
            layer.values = layer.values.expand(rows, -1, -1, -1)
        return {"cache": cache, "use_cache": True}
