"""How a model answers: first its trace, if it reasons, and then the answer proper.

The two are decoded apart, so each has its own token limit, and a stop sentence inside a trace ends
nothing. If the model ends its turn before it has closed its trace, the closing words are written for
it, and it goes on to answer.
"""

from collections.abc import Sequence
from typing import NamedTuple

from worldprobe.config import Plan
from worldprobe.devices import Pieces
from worldprobe.formats.episodes import Answer, Episode
from worldprobe.lm.prompts import Prompter
from worldprobe.lm.running.generation import GREEDY, Decoder, Finished, Sampling
from worldprobe.lm.running.reference import Ids, LanguageModel

SPARE_TOKENS = 128
"""Room for the remarks that an untuned model writes around its answer."""
TRACE_TOKENS = 4096
"""The limit on a trace, unless the config gives another or the context has less room."""
FEWEST_TRACE_TOKENS = 16
"""A context that leaves less room for reasoning is refused."""


class Limits(NamedTuple):
    """The most tokens that a model may write."""

    answer: int
    trace: int = 0
    closer: int = 0
    """The words that close a trace, which may be written for the model."""

    @property
    def total(self) -> int:
        return sum(self)


class Written(NamedTuple):
    """The tokens that follow a prompt."""

    trace: list[int]
    answer: list[int]


def stop_ids(model: LanguageModel, prompter: Prompter) -> set[int]:
    """The tokens with which the model, its tokenizer or its chat template end a turn."""
    own = model.generation_config.eos_token_id
    ids = {
        *(own if isinstance(own, list) else [own]),
        prompter.tokenizer.eos_token_id,
        prompter.end_token,
    }
    return {token for token in ids if token is not None}


def _ends_with(prompter: Prompter, ids: Ids, words: str) -> bool:
    """Whether the last tokens hold these words, which take at most a token for each byte."""
    return bool(words) and words in prompter.tokenizer.decode(ids[-len(words.encode()) :])


def stopping_rule(model: LanguageModel, prompter: Prompter, sentence: str) -> Finished:
    """A text ends at any of the model's stop tokens, or with this sentence if it is not empty."""
    stops = stop_ids(model, prompter)
    return lambda ids: ids[-1] in stops or _ends_with(prompter, ids, sentence)


def _closer_ids(prompter: Prompter) -> list[int]:
    if not prompter.thinking:
        return []
    [(ids, _)] = prompter.tokenize([prompter.thinking.closer.rstrip(" ")], opens=False)
    return ids


def token_limits(settings: Plan, prompter: Prompter, episodes: Sequence[Episode]) -> Limits:
    """The limits for these episodes. It refuses limits that do not fit the model's context.

    Unless they are set, an answer gets twice the longest gold one and `SPARE_TOKENS`, and a trace
    gets `TRACE_TOKENS`. Each is less if the context has less left after the longest prompt.
    """
    encoded = prompter.encode(episodes)
    prompt, closer = max(len(e.prompt) for e in encoded), len(_closer_ids(prompter))

    def fitting(wanted: int, fewest: int, taken: int) -> int:
        room = (prompter.context or prompt + taken + wanted) - prompt - taken
        return min(wanted, max(room, fewest))

    gold = max(len(e.answer) - e.trace_length for e in encoded)
    reserved = closer + (settings.max_trace_tokens or SPARE_TOKENS) if prompter.thinking else 0
    limits = Limits(settings.max_new_tokens or fitting(2 * gold + SPARE_TOKENS, gold, reserved))
    if prompter.thinking:
        gold = max(e.trace_length for e in encoded)
        trace = fitting(TRACE_TOKENS, max(gold, FEWEST_TRACE_TOKENS), limits.answer + closer)
        limits = Limits(limits.answer, settings.max_trace_tokens or trace, closer)
    prompter.require_fit(prompt + limits.total, "its new tokens")
    return limits


class Answerer:
    """Has a model write what follows any of the prompts that it was made for.

    Args:
        model: The loaded model.
        prompter: The one that made the prompts.
        prompts: All the prompts, whose shared prefix is computed once.
        stop: The sentence that ends an answer.
        limits: The most tokens of a trace and of an answer.
        pieces: The number of prompts that are decoded together.
    """

    def __init__(
        self,
        model: LanguageModel,
        prompter: Prompter,
        prompts: Sequence[Ids],
        stop: str,
        limits: Limits,
        pieces: Pieces,
    ) -> None:
        self._prompter, self._limits, self._stops = prompter, limits, stop_ids(model, prompter)
        self._decoder = Decoder(model, prompts, limits.total, pieces)
        self._closer = prompter.thinking.closer.strip() if prompter.thinking else ""
        self._trace_ends = stopping_rule(model, prompter, self._closer)
        self._answer_ends = stopping_rule(model, prompter, stop)

    def _traces(self, prompts: Sequence[Ids], sampling: Sampling) -> list[list[int]]:
        own = sampling._replace(seeds=[f"{seed} trace" for seed in sampling.seeds])
        traces = self._decoder(prompts, self._trace_ends, self._limits.trace, own)
        closer = _closer_ids(self._prompter)
        return [ids[:-1] + closer if ids[-1] in self._stops else ids for ids in traces]

    def write(self, prompts: Sequence[Ids], sampling: Sampling = GREEDY) -> list[Written]:
        """What the model writes after each prompt. No answer follows a trace that is cut off."""
        traces = self._traces(prompts, sampling) if self._closer else [[] for _ in prompts]
        rows = [row for row, ids in enumerate(traces) if not ids or self._trace_ends(ids)]
        asked = [[*prompts[row], *traces[row]] for row in rows]
        found = self._decoder(asked, self._answer_ends, self._limits.answer, sampling.of_rows(rows))
        answers = dict(zip(rows, found, strict=True))
        return [Written(ids, answers.get(row, [])) for row, ids in enumerate(traces)]

    def answer(self, episode: str, sample: int, written: Written) -> Answer:
        """The record of what the model wrote, with its text."""
        prompter, (trace, answer) = self._prompter, written
        reasoning = prompter.answer_text(trace)
        return Answer(
            episode=episode,
            answer=prompter.answer_text([token for token in answer if token not in self._stops]),
            cut_off=not (answer and self._answer_ends(answer)),
            sample=sample,
            thinking=prompter.thinking.way if prompter.thinking else "off",
            trace=reasoning.partition(self._closer)[0].rstrip() if trace else "",
            trace_tokens=trace,
            answer_tokens=answer,
        )
