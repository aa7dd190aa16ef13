"""Key-value caches: one that holds the prefix of many prompts, and one with room for an answer."""

import copy
from collections.abc import Sequence
from functools import partial
from typing import Any

from torch import Tensor
from torch.nn.functional import pad
from transformers import DynamicCache
from transformers.cache_utils import DynamicLayer, DynamicSlidingWindowLayer

from worldprobe.lm.running.batches import padded
from worldprobe.lm.running.forward import forward
from worldprobe.lm.running.layout import context_length
from worldprobe.lm.running.reference import Ids, LanguageModel, Reference, Unsupported, some_ids
from worldprobe.lm.running.support import supports

SHARED_PREFIX = "a cached prefix"
_LONGEST_TRIAL = 1100
"""The trial of a prefix outgrows any attention window shorter than this."""


def empty_cache(model: LanguageModel) -> DynamicCache:
    """A cache with the kind of layer that each of the model's blocks needs."""
    return DynamicCache(config=model.config)


def sliding_windows(model: LanguageModel) -> list[int]:
    """The attention window of each block that has one, in tokens."""
    layers = empty_cache(model).layers
    return [layer.sliding_window for layer in layers if getattr(layer, "is_sliding", False)]


def require_keys_and_values(model: LanguageModel) -> None:
    """Raises `Unsupported` unless the rows of the model's cache can be copied and dropped."""
    plain = (DynamicLayer, DynamicSlidingWindowLayer)
    stateful = getattr(model, "_is_stateful", False)
    if stateful or any(type(layer) not in plain for layer in empty_cache(model).layers):
        raise Unsupported("its cache holds more than keys and values")


class Prefix:
    """The keys and values of the tokens that open every sequence, computed once.

    Gradients flow through them. A prefix may be empty.
    """

    def __init__(self, model: LanguageModel, ids: Ids) -> None:
        self.length = len(ids)
        self._cache = empty_cache(model) if ids else None
        if ids:
            forward(model, padded([ids], model.device), cache=self._cache)

    def cache(self, rows: int, read_only: bool = False) -> DynamicCache | None:
        """A cache from which one pass continues so many rows, or None if the prefix is empty.

        A `read_only` cache does not grow, so a block may be run twice, as gradient checkpointing
        does.
        """
        if self._cache is None:
            return None
        cache = copy.copy(self._cache)
        cache.layers = [copy.copy(layer) for layer in cache.layers]
        for layer in cache.layers:
            layer.keys = layer.keys.expand(rows, -1, -1, -1)
            layer.values = layer.values.expand(rows, -1, -1, -1)
            if read_only:
                layer.update = partial(_update_a_copy, copy.copy(layer))
        return cache


def _update_a_copy(layer: DynamicLayer, *states: object, **options: object) -> object:
    return copy.copy(layer).update(*states, **options)


def shares_prefix(model: LanguageModel) -> bool:
    """Whether a batch that continues a `Prefix` gives the model's plain results."""

    def trial() -> None:
        require_keys_and_values(model)
        own, context = 8, context_length(model.config.get_text_config()) or _LONGEST_TRIAL
        short = (w for w in sliding_windows(model) if w + 3 * own < min(context, _LONGEST_TRIAL))
        shared = own + max(short, default=0)
        ids = some_ids(model, shared + own)
        rests = padded([some_ids(model, own + 3, seed=1), ids[shared:]], model.device)
        cache = Prefix(model, ids[:shared]).cache(2)
        logits = forward(model, rests, logits_at=([1] * own, range(own)), cache=cache)
        Reference(model, ids, own).require_logits(logits)

    return supports(model, SHARED_PREFIX, trial)


def shared_length(model: LanguageModel, sequences: Sequence[Ids]) -> int:
    """How many leading tokens can go into a `Prefix`. Each sequence keeps one of its own."""
    if len(sequences) < 2 or not shares_prefix(model):
        return 0
    limit = min(map(len, sequences)) - 1
    return next((i for i in range(limit) if len({ids[i] for ids in sequences}) > 1), limit)


class _PreallocatedLayer(DynamicLayer):  # type: ignore[misc]
    """A layer whose `keys` and `values` are views of the filled part of larger buffers."""

    def __init__(self, filled: Any, tokens: int) -> None:
        self.__dict__.update(vars(filled))
        self.buffers = [pad(x, (0, 0, 0, tokens)) for x in (filled.keys, filled.values)]
        self._show(filled.get_seq_length())

    def _show(self, length: int) -> None:
        self.keys, self.values = (buffer[:, :, :length] for buffer in self.buffers)

    def update(self, keys: Tensor, values: Tensor, *_: Any, **__: Any) -> tuple[Tensor, Tensor]:
        start = self.get_seq_length()
        self._show(start + keys.shape[2])
        self.keys[:, :, start:], self.values[:, :, start:] = keys, values
        return self.keys, self.values

    def batch_select_indices(self, indices: Tensor) -> None:
        self.buffers = [x.index_select(0, indices.to(x.device)) for x in self.buffers]
        self._show(self.get_seq_length())


def preallocate(cache: DynamicCache, tokens: int) -> None:
    """Makes room for so many more tokens, since transformers copies the cache at each new one.

    Layers with a sliding window or a recurrent state stay as they are.
    """
    for i, layer in enumerate(cache.layers):
        if type(layer) is DynamicLayer and layer.get_seq_length():
            cache.layers[i] = _PreallocatedLayer(layer, tokens)
