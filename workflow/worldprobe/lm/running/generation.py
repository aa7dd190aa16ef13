"""Decoding, greedy or by seeded draws, as fast as the model supports.

At best, a whole batch is decoded from the cached prefix of its prompts. Otherwise each batch starts
without that prefix, or each prompt is decoded alone, or at worst without a key-value cache.
"""

import inspect
from collections.abc import Callable, Sequence
from functools import partial
from itertools import count
from random import Random
from typing import Any, NamedTuple

import torch
from torch.nn.functional import pad

from worldprobe.devices import SMALLER_MODEL, Pieces, on_no_memory
from worldprobe.lm.running.batches import padded
from worldprobe.lm.running.cache import (
    Prefix,
    empty_cache,
    preallocate,
    require_keys_and_values,
    shared_length,
)
from worldprobe.lm.running.forward import forward
from worldprobe.lm.running.reference import (
    Ids,
    LanguageModel,
    Reference,
    Unsupported,
    comparable,
    require_finite,
    some_ids,
)
from worldprobe.lm.running.support import supports

Finished = Callable[[list[int]], bool]
"""A stopping rule. It is given the tokens of an answer so far."""
Decode = Callable[..., list[list[int]]]
"""It takes whole prompts, a stopping rule, a limit on new tokens and perhaps a `Sampling`."""

FROM_PREFIX = "decoding from a cached prefix"
IN_BATCHES = "decoding in batches"
WITH_CACHE = "decoding with a key-value cache"
TRIAL_STEPS = 5
"""The number of tokens that a trial decodes."""
CACHED_ON_CPU = 16_384
"""The most tokens in the key-value cache of a batch on a processor, where running out of memory kills."""
PREFILL = 512
"""The most tokens of a row in one pass, so that a mask grows only linearly with a prompt's length."""


class Sampling(NamedTuple):
    """How the tokens of some answers are chosen. An answer depends on its seed, and on no other row."""

    temperature: float = 0
    seeds: Sequence[str] = ()
    """One for each row, unless the temperature is 0."""

    def of_rows(self, rows: Sequence[int]) -> "Sampling":
        return self._replace(seeds=[self.seeds[row] for row in rows]) if self.temperature else self

    def choose(self, logits: torch.Tensor, step: int) -> torch.Tensor:
        """Returns the (rows, 1) tokens for the (rows, vocabulary) logits at this step."""
        if not self.temperature:
            return logits.argmax(-1, keepdim=True)
        below = (logits.float() / self.temperature).softmax(-1).cumsum(-1)
        draws = below.new_tensor([[1 - Random(f"{seed} {step}").random()] for seed in self.seeds])
        return torch.searchsorted(below, draws * below[:, -1:])


GREEDY = Sampling()


def _next_logits(model: LanguageModel, ids: torch.Tensor, **arguments: Any) -> torch.Tensor:
    """Returns the (rows, vocabulary) logits after each row."""
    logits = forward(model, ids, logits_at=(range(len(ids)), [-1] * len(ids)), **arguments)
    require_finite(logits.amax(-1), "the model's output")
    return logits


def _in_a_batch(
    model: LanguageModel,
    prefix: Prefix,
    prompts: Sequence[Ids],
    finished: Finished,
    limit: int,
    sampling: Sampling = GREEDY,
) -> list[list[int]]:
    """Unlike transformers' `generate`, this starts from the prefix and drops rows that finish."""
    rests = [prompt[prefix.length :] for prompt in prompts]
    ids = padded(rests, model.device, left=True)
    real = padded([[1] * len(rest) for rest in rests], model.device, left=True)
    mask = pad(real, (prefix.length, 0), value=1)
    positions = (mask.cumsum(1) - 1).clamp(min=0)[:, prefix.length :]
    cache = prefix.cache(len(rests)) or empty_cache(model)
    while (later := ids.shape[1] - PREFILL) > 0:
        first, places = ids[:, :PREFILL], positions[:, :PREFILL]
        forward(model, first, cache=cache, mask=mask[:, :-later], positions=places)
        ids, positions = ids[:, PREFILL:], positions[:, PREFILL:]
    answers: list[list[int]] = [[] for _ in rests]
    active = answers
    for step in range(limit):
        logits = _next_logits(model, ids, cache=cache, mask=mask, positions=positions)
        ids, positions = sampling.choose(logits, step).to(ids.device), positions[:, -1:] + 1
        for answer, token in zip(active, ids[:, 0].tolist(), strict=True):
            answer.append(token)
        keep = [row for row, answer in enumerate(active) if not finished(answer)]
        if not keep:
            break
        if len(keep) < len(active):
            cache.batch_select_indices(torch.tensor(keep))
            ids, mask, positions = ids[keep], mask[keep], positions[keep]
            active, sampling = [active[row] for row in keep], sampling.of_rows(keep)
        if step == 0:
            preallocate(cache, limit - 1)
        mask = pad(mask, (0, 1), value=1)
    return answers


def _one_at_a_time(
    model: LanguageModel,
    caches: bool,
    prompts: Sequence[Ids],
    finished: Finished,
    limit: int,
    sampling: Sampling = GREEDY,
) -> list[list[int]]:
    """A single row needs no mask and no positions, so this suits any architecture."""
    answers: list[list[int]] = [[] for _ in prompts]
    for row, (prompt, answer) in enumerate(zip(prompts, answers, strict=True)):
        cache, own = empty_cache(model) if caches else None, sampling.of_rows([row])
        while len(answer) < limit and not (answer and finished(answer)):
            new = answer[-1:] if caches and answer else [*prompt, *answer]
            logits = _next_logits(model, padded([new], model.device), cache=cache)
            answer.append(int(own.choose(logits, len(answer))))
    return answers


def require_plain_decoding(
    model: LanguageModel, decode: Decode, prompts: Sequence[Ids], limit: int = TRIAL_STEPS
) -> None:
    """Raises `Unsupported` unless `decode` continues the last prompt with the reference's logits.

    The first row finishes at once, so that it is dropped from the batch. Logits are compared and
    tokens are not, since rounding can decide between two likely ones.
    """
    seen, calls = [], count()

    def note(_model: object, _inputs: object, output: Any) -> None:
        seen.append(output.logits[-1, -1].float().cpu())

    def finished(answer: list[int]) -> bool:
        return (next(calls) == 0 and len(prompts) > 1) or len(answer) == TRIAL_STEPS

    with model.register_forward_hook(note), comparable(model):
        answer = decode(prompts, finished, limit)[-1]
    reference = Reference(model, [*prompts[-1], *answer[:-1]], len(answer))
    reference.require_logits(torch.stack(seen[-len(answer) :]))


def _fastest(model: LanguageModel, prompts: Sequence[Ids], limit: int) -> Decode:
    """Each path is tried on random prompts that reach as far as the longest real answer can."""
    reach = max(map(len, prompts)) + limit
    long = some_ids(model, max(reach - TRIAL_STEPS, 12))

    def try_batch(shared: int, short: Ids) -> None:
        require_keys_and_values(model)
        if "position_ids" not in inspect.signature(model.base_model.forward).parameters:
            raise Unsupported("it takes no positions")
        window = getattr(model.config.get_text_config(), "sliding_window", None)
        if shared and window and reach > window:
            raise Unsupported(f"its attention window of {window} tokens would count the padding")
        decode = partial(_in_a_batch, model, Prefix(model, long[:shared]))
        require_plain_decoding(model, decode, [long, short])

    # Padding lies between the prefix and the rest of a prompt. The trial has so much of it that an
    # attention window which the config does not state would lose the whole prefix.
    shared = shared_length(model, prompts)
    if shared and supports(model, FROM_PREFIX, partial(try_batch, 8, long[:9]), reach):
        return partial(_in_a_batch, model, Prefix(model, prompts[0][:shared]))
    if supports(model, IN_BATCHES, partial(try_batch, 0, long[3:]), reach):
        return partial(_in_a_batch, model, Prefix(model, []))
    trial = partial(require_plain_decoding, model, partial(_one_at_a_time, model, True), [long])
    return partial(_one_at_a_time, model, supports(model, WITH_CACHE, trial, reach))


class Decoder:
    """Decodes any of the prompts that it was made for, on the fastest path that is right.

    Args:
        model: The loaded model.
        prompts: All the prompts, whose shared prefix is computed once.
        limit: The most new tokens that will be asked for.
        pieces: The number of prompts that are decoded together.
    """

    @torch.inference_mode()
    def __init__(
        self, model: LanguageModel, prompts: Sequence[Ids], limit: int, pieces: Pieces
    ) -> None:
        self._pieces, self._is_bounded = pieces, pieces.may_shrink and model.device.type == "cpu"
        self._decode: Decode = partial(_one_at_a_time, model, False)
        if prompts:  # a shard may have none
            with on_no_memory(SMALLER_MODEL):
                self._decode = _fastest(model, prompts, limit)

    @torch.inference_mode()
    def __call__(
        self, prompts: Sequence[Ids], finished: Finished, limit: int, sampling: Sampling = GREEDY
    ) -> list[list[int]]:
        """Returns the new tokens of each prompt, up to and with the one that finishes it."""

        def in_pieces(size: int) -> list[list[int]]:
            if self._is_bounded and prompts:
                size = min(size, max(CACHED_ON_CPU // (max(map(len, prompts)) + limit), 1))
            answers = []
            for start in range(0, len(prompts), size):
                rows = range(len(prompts))[start : start + size]
                piece = [prompts[row] for row in rows]
                answers += self._decode(piece, finished, limit, sampling.of_rows(rows))
            return answers

        return self._pieces.run(in_pieces)
