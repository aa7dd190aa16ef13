"""The stage `plan`: batched greedy decoding."""

from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from transformers import GenerationConfig

from worldprobe.config import Plan
from worldprobe.formats.episodes import Answer, read_episodes, shard_of, write_answers
from worldprobe.formats.subject import Subject
from worldprobe.io.progress import progress
from worldprobe.lm.batches import Ids, Prefix, by_length, has_plain_cache, padded, shared_length
from worldprobe.lm.loading import LanguageModel, load_model
from worldprobe.lm.prompts import Prompter, load_prompter
from worldprobe.lm.room import make_room

Finished = Callable[[list[int]], bool]


def stop_ids(model: LanguageModel, prompter: Prompter) -> set[int]:
    own = model.generation_config.eos_token_id
    ids = {
        *(own if isinstance(own, list) else [own]),
        prompter.tokenizer.eos_token_id,
        prompter.end_token,
    }
    return {token for token in ids if token is not None}


def stopping_rule(model: LanguageModel, prompter: Prompter, sentence: str) -> Finished:
    """An answer ends at any of the model's stop tokens, or with the world's stop sentence."""
    stops = stop_ids(model, prompter)
    return lambda ids: (
        ids[-1] in stops or sentence in prompter.tokenizer.decode(ids[-len(sentence) :])
    )


@torch.inference_mode()
def decode(
    model: LanguageModel, prompts: Sequence[Ids], finished: Finished, limit: int, batch_size: int
) -> list[list[int]]:
    """The greedy continuation of each prompt, in the order given."""
    # Padding lies between the prefix and the rest, where it would use up a sliding window.
    window = getattr(model.config.get_text_config(), "sliding_window", None)
    slides = window and max(map(len, prompts), default=0) + limit > window
    shared = 0 if slides else shared_length(model, prompts)
    prefix = Prefix(model, prompts[0][:shared] if prompts else [])
    answers: list[list[int]] = [[] for _ in prompts]
    for batch in progress(by_length(prompts, batch_size), "decoding"):
        rests = [prompts[i][shared:] for i in batch]
        if has_plain_cache(model):
            decoded = _greedy(model, prefix, rests, finished, limit)
        else:
            decoded = [_generate(model, ids, finished, limit) for ids in rests]
        for i, answer in zip(batch, decoded, strict=True):
            answers[i] = answer
    return answers


def _greedy(
    model: LanguageModel, prefix: Prefix, rests: list[Ids], finished: Finished, limit: int
) -> list[list[int]]:
    """Unlike `generate`, this starts from the shared prefix, and drops rows as they finish."""
    ids = padded(rests, model.device, left=True)
    real = padded([[1] * len(rest) for rest in rests], model.device, left=True)
    mask = torch.nn.functional.pad(real, (prefix.length, 0), value=1)
    cache = prefix.arguments(len(rests)).get("cache")
    answers: list[list[int]] = [[] for _ in rests]
    active = answers
    for step in range(limit):
        positions = (mask.cumsum(1) - 1).clamp(min=0)[:, -ids.shape[1] :]
        result = model(
            ids,
            attention_mask=mask,
            position_ids=positions,
            cache=cache,
            use_cache=True,
            logits_to_keep=1,
        )
        cache, ids = result.cache, result.logits[:, -1:].argmax(-1)
        for answer, token in zip(active, ids[:, 0].tolist(), strict=True):
            answer.append(token)
        keep = [row for row, answer in enumerate(active) if not finished(answer)]
        if not keep:
            break
        if len(keep) < len(active):
            cache.batch_select_indices(torch.tensor(keep))
            ids, mask, active = ids[keep], mask[keep], [active[row] for row in keep]
        if step == 0:
            make_room(cache, limit - 1)
        mask = torch.nn.functional.pad(mask, (0, 1), value=1)
    return answers


def _generate(model: LanguageModel, prompt: Ids, finished: Finished, limit: int) -> list[int]:
    """The plain path, for any architecture."""

    def stop(ids: torch.Tensor, scores: object, **_: object) -> torch.Tensor:
        return torch.tensor([finished(ids[0, len(prompt) :].tolist())], device=ids.device)

    ids = padded([prompt], model.device)
    greedy = GenerationConfig(
        max_new_tokens=limit, do_sample=False, repetition_penalty=1.0, num_beams=1
    )
    result = model.generate(
        ids, attention_mask=torch.ones_like(ids), generation_config=greedy, stopping_criteria=[stop]
    )
    return list(result[0, len(prompt) :].tolist())


def plan(
    out: Path, subject: Subject, episodes: Path, settings: Plan, shard: tuple[int, int]
) -> None:
    everything = read_episodes(episodes)
    own = shard_of(everything, shard)
    prompter = load_prompter(subject, everything[0].instruction)
    prompts = [encoded.prompt for encoded in prompter.encode(own)]
    prompter.require_fit(
        max(map(len, prompts), default=0) + settings.max_new_tokens, "its new tokens"
    )
    model = load_model(subject)
    finished = stopping_rule(model, prompter, everything[0].stop)
    answers = decode(model, prompts, finished, settings.max_new_tokens, settings.batch_size)
    stops = stop_ids(model, prompter)
    texts = [
        prompter.tokenizer.decode(
            [i for i in ids if i not in stops], clean_up_tokenization_spaces=False
        )
        for ids in answers
    ]
    write_answers(
        out,
        (
            Answer(e.episode, text, not finished(ids))
            for e, text, ids in zip(own, texts, answers, strict=True)
        ),
    )
